package pages

import (
	"github.com/oncepost/oncepost/console/internal/access"
	"github.com/oncepost/oncepost/console/internal/view"
	"github.com/oncepost/oncepost/internal/admin"
)

type effects struct {
	view.Page[admin.Effect]
	Tabs   []effectTab
	Paused *admin.EffectsPause
}

// effectTab has no Count for a state that status does not count, or that no effect is in.
type effectTab struct {
	State admin.EffectState
	Count string
}

func effectsPage(r *request) (page, error) {
	p := page{Template: "effects", Section: "/effects", Title: "Effects", Refresh: liveInterval}
	var query view.EffectQuery
	if err := r.decode(&query); err != nil {
		return p, err
	}
	status, err := r.view.Status(r.Context())
	if err != nil {
		return p, err
	}
	list := effects{Paused: status.EffectsPaused}
	for _, state := range admin.EffectStates {
		tab := effectTab{State: state}
		for _, c := range status.Effects {
			if c.State == state && c.Count > 0 {
				tab.Count = count("", c.Count, c.Count >= admin.EffectLimit, "").Value
			}
		}
		list.Tabs = append(list.Tabs, tab)
	}
	list.Page, err = r.view.Effects(r.Context(), query)
	p.Data = list
	return p, err
}

func effectPage(r *request) (page, error) {
	effect, err := r.view.Effect(r.Context(), r.query.Get("key"))
	p := page{Template: "effect", Section: "/effects", Title: "Effect", Data: effect}
	if effect.FinishedAt == nil {
		p.Refresh = liveInterval
	}
	return p, err
}

func effectPart(r *request) (page, error) {
	if err := r.viewer.Require(access.Payloads); err != nil {
		return page{Title: "Download"}, err
	}
	effect, err := r.view.Effect(r.Context(), r.query.Get("key"))
	switch r.PathValue("part") {
	case "payload":
		return download("payload.bin", effect.Payload), err
	case "answer":
		return download("answer.bin", effect.Answer), err
	}
	return missingPage(r)
}
