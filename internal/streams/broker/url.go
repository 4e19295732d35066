package broker

import (
	"errors"
	"fmt"
	"maps"
	"net"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/granary/granary/internal/ring"
)

// A URL names a topic. It has no secret in it, only their names.
type URL struct {
	Scheme string
	Hosts  []string
	Topic  string
	// Options have one value each, which is not empty.
	Options url.Values
}

// secretSuffix ends each option whose value is the name of a secret.
const secretSuffix = "-secret"

var (
	common  = []string{"tls", "ca-secret", "cert-secret", "key-secret", "user", "password-secret", "gone"}
	options = map[string][]string{
		"kafka": append([]string{"group", "sasl"}, common...),
		"nats":  append([]string{"token-secret", "creds-secret"}, common...),
	}
	topics = map[string]*regexp.Regexp{
		"kafka": regexp.MustCompile(`^[A-Za-z0-9._-]{1,249}$`),
		"nats":  regexp.MustCompile(`^(([^.*>\s\pC]+|\*)\.)*([^.*>\s\pC]+|\*|>)$`),
	}
	secretName = regexp.MustCompile(`^[A-Za-z0-9_]{1,64}$`)
)

// Parse reads a URL. Its errors repeat no part that could be a password.
func Parse(text string) (*URL, error) {
	u, err := parse(text)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ring.ErrOptions, err)
	}
	return u, nil
}

func parse(text string) (u *URL, err error) {
	address, query, _ := strings.Cut(text, "?")
	scheme, rest, _ := strings.Cut(address, "://")
	hosts, topic, _ := strings.Cut(rest, "/")
	u = &URL{Scheme: scheme, Hosts: strings.Split(hosts, ","), Topic: topic}
	switch {
	case strings.Contains(address, "@"):
		return nil, errors.New("a URL is stored and shown, so it may have no user, password or token before its host; give ?user=USER&password-secret=NAME, and set GRANARY_SECRET_NAME on each node")
	case options[scheme] == nil || topic == "" || slices.ContainsFunc(u.Hosts, badHost):
		return nil, errors.New("a URL is kafka://HOST:PORT/TOPIC or nats://HOST:PORT/SUBJECT")
	}
	if u.Topic, err = url.PathUnescape(topic); err != nil || !topics[scheme].MatchString(u.Topic) {
		return nil, fmt.Errorf("%s allows no topic or subject %.300q", scheme, topic)
	} else if u.Options, err = url.ParseQuery(query); err != nil {
		return nil, fmt.Errorf("the options of %s are malformed; write ?NAME=VALUE&NAME=VALUE", u)
	} else if err := u.checkOptions(); err != nil {
		return nil, fmt.Errorf("%s: %w", u, err)
	}
	return u, nil
}

func badHost(address string) bool {
	host, port, _ := net.SplitHostPort(address) // both are empty after an error
	number, err := strconv.ParseUint(port, 10, 16)
	return host == "" || err != nil || number == 0
}

func (u *URL) checkOptions() error {
	for _, name := range slices.Sorted(maps.Keys(u.Options)) {
		switch values, known := u.Options[name], options[u.Scheme]; {
		case slices.Contains(known, name+secretSuffix):
			return fmt.Errorf("a URL is stored and shown, so it may have no %s; give %[1]s-secret=NAME, and set GRANARY_SECRET_NAME on each node", name)
		case !slices.Contains(known, name):
			return fmt.Errorf("there is no option %.20q; there are %s", name, strings.Join(known, ", "))
		case len(values) > 1 || values[0] == "":
			return fmt.Errorf("option %s needs one value", name)
		case strings.HasSuffix(name, secretSuffix) && !secretName.MatchString(values[0]):
			return fmt.Errorf("option %s takes the name of a secret, of up to 64 letters, digits and underscores", name)
		}
	}
	has := u.Options.Has
	switch sasl := u.Options.Get("sasl"); {
	case has("tls") && u.Options.Get("tls") != "true":
		return errors.New("option tls can only be true; leave it out for none")
	case has("gone") && badHost(u.Options.Get("gone")):
		return errors.New("option gone takes the HOST:PORT of a sink's earlier broker")
	case has("cert-secret") != has("key-secret"):
		return errors.New("give both cert-secret and key-secret, or neither")
	case has("user") != has("password-secret"):
		return errors.New("give both user and password-secret, or neither")
	case u.Scheme == "kafka" && (has("user") != has("sasl") || !slices.Contains([]string{"", "plain", "scram-sha-256", "scram-sha-512"}, sasl)):
		return errors.New("a user goes with sasl=plain, sasl=scram-sha-256 or sasl=scram-sha-512")
	}
	return nil
}

// String leaves out the options.
func (u *URL) String() string { return u.Scheme + "://" + strings.Join(u.Hosts, ",") + "/" + u.Topic }
