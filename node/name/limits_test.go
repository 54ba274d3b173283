package name

import (
	"testing"
	"time"

	"github.com/ipfs/boxo/path"
)

func TestALifetimeIsFromTenMinutesToTenYears(t *testing.T) {
	const least, most = 10 * time.Minute, 10 * 365 * 24 * time.Hour
	target, _ := path.NewPath("/ipfs/bafkreifjjcie6lypi6ny7amxnfftagclbuxndqonfipmb64f2km2devei4")
	for lifetime, valid := range map[time.Duration]bool{least - 1: false, least: true, most: true, most + 1: false} {
		if err := (Options{Lifetime: lifetime}).check(target); (err == nil) != valid {
			t.Errorf("%v: %v", lifetime, err)
		}
	}
}
