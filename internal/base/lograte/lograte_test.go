package lograte

import (
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestAFloodIsCutAndCounted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		log := Limit(slog.New(slog.NewTextHandler(&out, nil)))
		for i := range Burst + 100 {
			log.With("i", i).Warn("refused")
		}
		log.Info("routine")
		time.Sleep(Every)
		log.Warn("later")
		log.Warn("too soon")
		if got := out.String(); strings.Count(got, "\n") != Burst+2 || !strings.HasSuffix(got, "msg=later suppressed=100\n") {
			t.Error(got)
		}
	})
}
