package scenario

import (
	"context"
	"errors"
)

func (r *run) startLiars(context.Context, Fault) error { return errors.ErrUnsupported }
