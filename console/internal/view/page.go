package view

import (
	"cmp"
	"context"
	"encoding/base64"
	"net/http"

	"github.com/go-json-experiment/json"

	"github.com/oncepost/oncepost/console/internal/access"
	"github.com/oncepost/oncepost/internal/admin"
)

// The sizes of a page.
const (
	DefaultLimit = 50
	MaxLimit     = 500
)

// Page is a part of a list.
type Page[Item any] struct {
	Items []Item `json:"items"`
	// Next is the cursor of the following page, or nil if this is the last.
	Next *string `json:"next"`
}

// Paging says which page of a list is wanted. The zero value is the first.
type Paging struct {
	Cursor string `json:"cursor" doc:"The last page's next."`
	Limit  int    `json:"limit" doc:"At most so many items: 50 unless given (100 of a story), and never over 500."`
}

// Paginate turns the cursor into the place that list takes, and the place that it returns into a cursor.
func Paginate[Item, Place any](paging Paging, list func(from Place, limit int) ([]Item, *Place, error)) (page Page[Item], err error) {
	if paging.Limit < 0 {
		return page, access.Problemf(http.StatusBadRequest, "limit must be above 0.")
	}
	var from Place
	if paging.Cursor != "" {
		decoded, err := base64.RawURLEncoding.DecodeString(paging.Cursor)
		if err != nil || json.Unmarshal(decoded, &from, json.RejectUnknownMembers(true)) != nil {
			return page, access.Problemf(http.StatusBadRequest, "The cursor is not one that this list gave as next; leave it out for the first page.")
		}
	}
	items, next, err := list(from, min(cmp.Or(paging.Limit, DefaultLimit), MaxLimit))
	if page.Items = items; err != nil || next == nil {
		return page, err
	}
	encoded, err := json.Marshal(next)
	page.Next = new(base64.RawURLEncoding.EncodeToString(encoded))
	return page, err
}

// readPage is [read] for a list.
func readPage[Item, Place any](ctx context.Context, v View, paging Paging,
	list func(ctx context.Context, a *admin.Admin, from Place, limit int) ([]Item, *Place, error),
) (Page[Item], error) {
	if err := v.viewer.Require(access.Read); err != nil {
		return Page[Item]{}, err
	}
	return Paginate(paging, func(from Place, limit int) (items []Item, next *Place, err error) {
		items, err = read(ctx, v, func(ctx context.Context, a *admin.Admin) (items []Item, err error) {
			items, next, err = list(ctx, a, from, limit)
			return items, err
		})
		return items, next, err
	})
}

// slicePage pages a list that is short enough to be read whole.
func slicePage[Item any](all []Item, skip uint32, limit int) ([]Item, *uint32) {
	rest := all[min(int(skip), len(all)):]
	if len(rest) <= limit {
		return rest, nil
	}
	return rest[:limit], new(skip + uint32(limit))
}
