package telemetry

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"runtime/pprof"
	"runtime/trace"
	"strconv"
	"time"
)

const (
	// maxRecording bounds a CPU profile or an execution trace, in seconds.
	maxRecording = 300
	// sendWait is how long a recording may then take to leave.
	sendWait = time.Minute
)

// WithProfiles returns the monitor with Go's profiles under /debug/pprof/.
//
// It does not use net/http/pprof, whose mere import puts profiles on the default
// mux of every program that links it, and which shows the command line with its passwords.
func (m *Monitor) WithProfiles() http.Handler {
	profiles := http.NewServeMux()
	profiles.HandleFunc("GET /debug/pprof/{$}", listProfiles)
	profiles.HandleFunc("GET /debug/pprof/{name}", writeProfile)
	profiles.Handle("GET /debug/pprof/profile", recording{"30", pprof.StartCPUProfile, pprof.StopCPUProfile})
	profiles.Handle("GET /debug/pprof/trace", recording{"1", trace.Start, trace.Stop})
	mux := http.NewServeMux()
	mux.Handle("/", m)
	mux.Handle("/debug/pprof/", m.access.Guard(profiles))
	return mux
}

func listProfiles(w http.ResponseWriter, _ *http.Request) {
	fmt.Fprintln(w, "profile?seconds=N\ntrace?seconds=N")
	for _, p := range pprof.Profiles() {
		fmt.Fprintln(w, p.Name())
	}
}

func writeProfile(w http.ResponseWriter, r *http.Request) {
	p := pprof.Lookup(r.PathValue("name"))
	debug, err := strconv.Atoi(cmp.Or(r.FormValue("debug"), "0"))
	switch {
	case p == nil:
		http.Error(w, "there is no such profile: /debug/pprof/ lists them", http.StatusNotFound)
	case err != nil || r.FormValue("seconds") != "":
		http.Error(w, "this profile takes only debug=0, 1 or 2; for a difference, fetch two and use pprof's -diff_base", http.StatusBadRequest)
	default:
		_ = p.WriteTo(w, debug) // it fails only if the reader has left
	}
}

type recording struct {
	seconds string // by default
	start   func(io.Writer) error
	stop    func()
}

func (c recording) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	seconds, err := strconv.Atoi(cmp.Or(r.FormValue("seconds"), c.seconds))
	if err != nil || seconds < 1 || seconds > maxRecording {
		http.Error(w, fmt.Sprintf("seconds must be a whole number from 1 to %d", maxRecording), http.StatusBadRequest)
		return
	}
	length, connection := time.Duration(seconds)*time.Second, http.NewResponseController(w)
	// Either of the server's deadlines would cut it short. One that has none needs none moved.
	_ = connection.SetReadDeadline(time.Now().Add(length + sendWait))
	_ = connection.SetWriteDeadline(time.Now().Add(length + sendWait))
	if err := c.start(w); err != nil {
		http.Error(w, err.Error(), http.StatusConflict)
		return
	}
	defer c.stop()
	select {
	case <-time.After(length):
	case <-r.Context().Done():
	}
}
