package outsider

import (
	"encoding/json"
	"errors"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/granary/granary/internal/testing/testenv"
)

// image reads one stage of the Dockerfile, with those that it starts from.
func (r release) image(t *testing.T, target string) deployment {
	stages, name := map[string]*deployment{}, ""
	for line := range strings.Lines(strings.ReplaceAll(read(t, string(r), "deploy/Dockerfile"), "\\\n", "")) {
		instruction, rest, _ := strings.Cut(strings.TrimSpace(line), " ")
		words, d := strings.Fields(rest), stages[name]
		list := func() (list []string) {
			if err := json.Unmarshal([]byte(rest[max(0, strings.Index(rest, "[")):]), &list); err != nil {
				t.Fatalf("%s: %v", line, err)
			}
			return list
		}
		switch instruction {
		case "FROM":
			name, d = words[2], &deployment{certs: certsPath}
			if base := stages[words[0]]; base != nil {
				*d = *base
			}
			stages[name] = d
		case "ENV":
			d.env = slices.Concat(d.env, words)
		case "EXPOSE":
			d.ports = words
		case "CMD":
			d.args = list()
		case "HEALTHCHECK":
			d.health = list()[1:]
		case "COPY":
			if words[0] == "deploy/node.yaml" {
				d.config = words[1]
			}
		case "RUN":
			if _, owned, ok := strings.Cut(rest, "install -d -o granary"); ok {
				d.writable = strings.Fields(owned)
			}
		}
	}
	if stages[target] == nil {
		t.Fatalf("the Dockerfile has no stage %s", target)
	}
	return *stages[target]
}

func (r release) testImages(t *testing.T) {
	// The flags that name something in the source.
	dockerfile := read(t, string(r), "deploy/Dockerfile")
	goRelease := regexp.MustCompile(`(?m)^go (\d+\.\d+)`).FindStringSubmatch(read(t, testenv.Root(t), "go.mod"))[1]
	for _, want := range []string{"FROM golang:" + goRelease + "-", "PACKAGE=./cmd/node\n", "-X " + self + "/internal/version.stamp="} {
		if !strings.Contains(dockerfile, want) {
			t.Errorf("the Dockerfile lacks %q", want)
		}
	}
	for _, target := range []string{"cpu", "gpu"} {
		t.Run(target, func(t *testing.T) { r.try(t, r.image(t, target)) })
	}
}

// An object has the fields that the test reads, of a Service or a Deployment.
type object struct {
	Metadata struct{ Name string }
	Spec     struct {
		ClusterIP string `yaml:"clusterIP"`
		NotReady  bool   `yaml:"publishNotReadyAddresses"`
		Selector  map[string]any
		Ports     []struct {
			Target string `yaml:"targetPort"`
		}
		Template struct {
			Metadata struct{ Labels map[string]any }
			Spec     struct {
				Grace      int `yaml:"terminationGracePeriodSeconds"`
				Containers []container
			}
		}
	}
}

type container struct {
	Image string
	Args  []string
	Env   []struct {
		Name, Value string
		From        map[string]map[string]string `yaml:"valueFrom"`
	}
	Ports []struct {
		Name, Protocol string
		Port           string `yaml:"containerPort"`
	}
	Mounts []struct {
		Name     string
		Path     string `yaml:"mountPath"`
		ReadOnly bool   `yaml:"readOnly"`
	} `yaml:"volumeMounts"`
	Startup   httpProbe `yaml:"startupProbe"`
	Liveness  httpProbe `yaml:"livenessProbe"`
	Readiness httpProbe `yaml:"readinessProbe"`
}

type httpProbe struct {
	Get struct{ Path, Port, Scheme string } `yaml:"httpGet"`
}

func (r release) objects(t *testing.T, file string) (all []object) {
	for decoder := yaml.NewDecoder(strings.NewReader(read(t, string(r), "deploy/kubernetes", file))); ; {
		var o object
		if err := decoder.Decode(&o); errors.Is(err, io.EOF) {
			return all
		} else if err != nil {
			t.Fatalf("%s: %v", file, err)
		}
		all = append(all, o)
	}
}

func (r release) testManifests(t *testing.T) {
	postgres := testenv.StartPostgres(t)
	for _, file := range []string{"cpu.yaml", "gpu.yaml"} {
		store := postgres.NewDatabase()
		t.Run(file, func(t *testing.T) { r.try(t, r.pod(t, file, store)) })
	}
}

// pod lays a Deployment's container over its image, as Kubernetes does.
func (r release) pod(t *testing.T, file, store string) deployment {
	template := r.objects(t, file)[0].Spec.Template
	c := template.Spec.Containers[0]
	d := r.image(t, map[string]string{"granary": "cpu", "granary-gpu": "gpu"}[c.Image])
	d.args, d.grace, d.health, d.ports, d.writable = c.Args, time.Duration(template.Spec.Grace)*time.Second, nil, []string{}, nil
	given := map[string]string{"metadata.name": "pod-1", "status.podIP": "127.0.0.1", "url": store, "requests.cpu": "2"}
	for _, v := range c.Env {
		d.env = append(d.env, v.Name+"="+v.Value+given[v.From["fieldRef"]["fieldPath"]+v.From["secretKeyRef"]["key"]+v.From["resourceFieldRef"]["resource"]])
	}
	if d.variable("GRANARY_STORE") != store {
		t.Error("each pod would be a cluster of its own, on SQLite")
	}
	if d.variable("GOMAXPROCS") != "2" {
		t.Error("a pod would start a thread for each of its host's cores")
	}
	for _, m := range c.Mounts {
		if m.Name == "certs" {
			d.certs = m.Path
		} else if !m.ReadOnly {
			d.writable = append(d.writable, m.Path)
		}
	}
	ports := map[string]string{}
	for _, p := range c.Ports {
		ports[p.Name] = strings.TrimSuffix(p.Port+"/"+strings.ToLower(p.Protocol), "/")
	}
	d.ports = slices.AppendSeq(d.ports, maps.Values(ports))
	for _, p := range []httpProbe{c.Startup, c.Liveness, c.Readiness} {
		d.probes = append(d.probes, probe{p.Get.Scheme, ports[p.Get.Port], p.Get.Path})
	}

	joins := false
	for _, service := range r.objects(t, "services.yaml") {
		name, spec := service.Metadata.Name, service.Spec
		joins = joins || spec.ClusterIP == "None" && spec.NotReady && slices.Contains(c.Args, "--join="+name+":"+ports["gossip"])
		for label, value := range spec.Selector {
			if template.Metadata.Labels[label] != value {
				t.Errorf("service %s does not select the pod", name)
			}
		}
		for _, p := range spec.Ports {
			if ports[p.Target] == "" {
				t.Errorf("service %s leads to port %s, which the pod lacks", name, p.Target)
			}
		}
	}
	if !joins {
		t.Error("the pod does not join through a headless service that lists it before it is ready")
	}
	return d
}
