package consumer

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Route gives each message to the handler for its type, which the field finds: a [Header],
// a [JSONField], [CloudEventsType] or [Topic]. Messages keep their partition's order across types, so
// a batch handler is called once for each run of its messages. A route may be another Route.
//
// A type that matches no name exactly is compared without its case, and without spaces
// or quotes around it. A record whose type is still unknown, or missing, is quarantined
// and holds its key, unless [Ignore] or [Fallback] covers it.
//
// The type is part of a message's content: an ID that comes again as another type is a
// conflict. Only [Config.Fingerprint] leaves it out.
func Route(by Field, routes map[string]Handler, options ...RouteOption) Handler {
	r := &router{by: by, routes: maps.Clone(routes)}
	for _, option := range options {
		r.ignored = append(r.ignored, option.ignored...)
		r.fallbacks = append(r.fallbacks, option.fallbacks...)
	}
	r.names = slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(slices.Clone(r.ignored), maps.Keys(routes)))))
	return Handler{router: r}
}

// RouteOption says what [Route] does with types that have no handler.
type RouteOption struct {
	ignored   []string
	fallbacks []Handler
}

// Ignore passes over the records of these types. They need no ID, are not decoded, and leave no receipt.
func Ignore(types ...string) RouteOption { return RouteOption{ignored: slices.Clone(types)} }

// Fallback takes the records whose type is unknown or missing.
func Fallback(handler Handler) RouteOption { return RouteOption{fallbacks: []Handler{handler}} }

type router struct {
	by      Field
	routes  map[string]Handler
	ignored []string
	// fallbacks has at most one handler, once the router is checked.
	fallbacks []Handler
	// names are those of the routes and the ignored types, in order.
	names []string
}

func (rt *router) handlers() []Handler {
	return slices.AppendSeq(slices.Clone(rt.fallbacks), maps.Values(rt.routes))
}

func (rt *router) check() error {
	switch {
	case rt.by.find == nil:
		return errors.New("Route needs a field that finds the type, such as Header or CloudEventsType")
	case len(rt.routes)+len(rt.fallbacks) == 0:
		return errors.New("Route needs at least one handler")
	case len(rt.fallbacks) > 1:
		return errors.New("Route takes only one Fallback")
	case slices.Contains(rt.names, ""):
		return errors.New("Route has a type with no name; Fallback takes the records that have no type")
	}
	for _, name := range rt.names {
		handler, isRouted := rt.routes[name]
		if !isRouted {
			continue
		}
		if slices.Contains(rt.ignored, name) {
			return fmt.Errorf("Route both handles and ignores the type %q", name)
		}
		if err := handler.check(); err != nil {
			return fmt.Errorf("the route %q: %w", name, err)
		}
	}
	for _, handler := range rt.fallbacks {
		if err := handler.check(); err != nil {
			return fmt.Errorf("the Fallback: %w", err)
		}
	}
	return nil
}

func (rt *router) choose(r *kgo.Record) (choice, error) {
	found, err := rt.by.in(r)
	hasNoType := errors.Is(err, errMissing) || isTombstone(r) && errors.Is(err, errNull)
	if err != nil && (!hasNoType || len(rt.fallbacks) == 0) {
		return choice{}, fmt.Errorf("find its type: %w", err)
	}
	name, known, err := rt.nameOf(found.text)
	handler, isRouted := rt.routes[name]
	switch {
	case err != nil:
		return choice{}, err
	case isRouted:
	case known:
		return choice{}, nil
	case len(rt.fallbacks) > 0:
		handler = rt.fallbacks[0]
	default:
		return choice{}, fmt.Errorf("no route takes its type %.200q; add one, or give Route an Ignore or a Fallback", found.text)
	}
	chosen, err := handler.choose(r)
	chosen.types = append(chosen.types, name)
	return chosen, err
}

// nameOf returns a type as the routes spell it, or as it is if they do not know it.
func (rt *router) nameOf(text string) (name string, known bool, err error) {
	if _, known = slices.BinarySearch(rt.names, text); known {
		return text, true, nil
	}
	// Spring and others write a header as JSON, with its quotes.
	bare := strings.Trim(strings.TrimSpace(text), `"`)
	if _, known = slices.BinarySearch(rt.names, bare); known {
		return bare, true, nil
	}
	name = text
	for _, candidate := range rt.names {
		if !strings.EqualFold(candidate, bare) {
			continue
		}
		if known {
			return "", false, fmt.Errorf("its type %q could be %q or %q", text, name, candidate)
		}
		name, known = candidate, true
	}
	return name, known, nil
}
