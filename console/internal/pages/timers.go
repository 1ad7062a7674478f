package pages

import (
	"github.com/oncepost/oncepost/console/internal/access"
	"github.com/oncepost/oncepost/console/internal/view"
)

func timersPage(r *request) (page, error) {
	return load(r, page{Template: "timers", Section: "/timers", Title: "Timers", Refresh: liveInterval}, r.view.Timers)
}

func timerPage(r *request) (page, error) {
	return load(r, page{Template: "timer", Section: "/timers", Title: "Timer " + shorten(80, r.query.Get("name"))}, r.view.Timer)
}

func timerValue(r *request) (page, error) {
	var name view.TimerName
	err := r.viewer.Require(access.Payloads)
	if err == nil {
		err = r.decode(&name)
	}
	if err != nil {
		return page{Title: "Download"}, err
	}
	timer, err := r.view.Timer(r.Context(), name)
	return download("timer.bin", timer.Value), err
}
