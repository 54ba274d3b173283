package delegated

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/ringkad/ringkad/internal/task"
)

func TestRequestsAtAndPastTheLimits(t *testing.T) {
	s := &Server{tasks: task.NewGroup(), requests: make(chan struct{}, maxRequests)}
	defer s.tasks.Close()
	// Each request makes the next while it is under way.
	var send func(bodyBytes, more int) int
	send = func(bodyBytes, more int) int {
		reply := httptest.NewRecorder()
		s.admit(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			if more > 0 {
				w.WriteHeader(send(0, more-1))
			}
		})).ServeHTTP(reply, httptest.NewRequestWithContext(t.Context(), http.MethodPut, "/", strings.NewReader(strings.Repeat(" ", bodyBytes))))
		return reply.Code
	}
	if got := [4]int{send(10<<10, 0), send(10<<10+1, 0), send(0, 63), send(0, 64)}; got != [4]int{200, 413, 200, 429} {
		t.Fatal(got)
	}
}
