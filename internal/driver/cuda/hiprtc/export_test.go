package hiprtc

import "github.com/granary/granary/internal/driver/cuda/symbol"

func (l *Library) Table() symbol.Table { return l.table }
