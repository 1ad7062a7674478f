// Package access decides who a request comes from, what they may do, and what they may see.
package access

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/oncepost/oncepost/internal/identity"
	"github.com/oncepost/oncepost/internal/safetext"
)

// Role is a right. None includes another.
type Role string

// The roles.
const (
	// Read sees everything but stored content.
	Read Role = "read"
	// Payloads adds values, headers, results, payloads and answers, and the error texts that may quote them.
	Payloads Role = "payloads"
	// Repair may change things.
	Repair Role = "repair"
)

// Roles are all of them.
var Roles = []Role{Read, Payloads, Repair}

// Viewer is who a request comes from. The zero value is nobody, and may do nothing.
type Viewer struct {
	// Name is the actor in the audit trail.
	Name  string `json:"name"`
	Roles []Role `json:"roles"`
}

// NewViewer takes roles in any case, and refuses one that is misspelt.
func NewViewer[Written ~string](name string, roles []Written) (Viewer, error) {
	viewer := Viewer{Name: strings.TrimSpace(name)}
	if err := safetext.Check("the name, which the audit trail needs,", viewer.Name, identity.MaxName); err != nil {
		return Viewer{}, err
	}
	for _, written := range roles {
		role := Role(strings.ToLower(strings.TrimSpace(string(written))))
		if !slices.Contains(Roles, role) {
			return Viewer{}, fmt.Errorf("the role %q is none of read, payloads and repair", written)
		}
		viewer.Roles = append(viewer.Roles, role)
	}
	return viewer, nil
}

// SignedIn reports whether the viewer is somebody.
func (v Viewer) SignedIn() bool { return v.Name != "" }

// Has reports whether the viewer has the role.
func (v Viewer) Has(role Role) bool { return v.SignedIn() && slices.Contains(v.Roles, role) }

// Require fails with 401 for nobody, and with 403 if a role is missing.
func (v Viewer) Require(roles ...Role) error {
	if !v.SignedIn() {
		return Problemf(http.StatusUnauthorized, "Sign in, or send Authorization: Bearer TOKEN with a token that this console knows.")
	}
	for _, role := range roles {
		if !v.Has(role) {
			return Problemf(http.StatusForbidden, "This needs the role %s, which %s does not have.", role, v.Name)
		}
	}
	return nil
}

type viewerKey struct{}

// ViewerOf returns who the [Gate] found the request to come from.
func ViewerOf(r *http.Request) Viewer {
	viewer, _ := r.Context().Value(viewerKey{}).(Viewer)
	return viewer
}

func withViewer(r *http.Request, viewer Viewer) *http.Request {
	return r.WithContext(context.WithValue(r.Context(), viewerKey{}, viewer))
}
