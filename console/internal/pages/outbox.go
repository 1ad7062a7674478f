package pages

import (
	"github.com/oncepost/oncepost/console/internal/view"
	"github.com/oncepost/oncepost/internal/admin"
)

type outbox struct {
	Status admin.Status
	Holds  view.Page[admin.Hold]
}

func outboxPage(r *request) (page, error) {
	p := page{Template: "outbox", Section: "/outbox", Title: "Outbox", Refresh: liveInterval}
	var query view.HoldQuery
	var o outbox
	err := r.decode(&query)
	if err == nil {
		o.Holds, err = r.view.Holds(r.Context(), query)
	}
	if err == nil {
		o.Status, err = r.view.Status(r.Context())
	}
	p.Data = o
	return p, err
}

func eventsPage(r *request) (page, error) {
	return load(r, page{Template: "events", Section: "/outbox", Title: "Waiting events", Refresh: liveInterval}, r.view.Events)
}

func verifyPage(r *request) (page, error) {
	status, err := r.view.Status(r.Context())
	return page{Template: "verify", Section: "/outbox", Title: "Verify and republish", Data: status}, err
}
