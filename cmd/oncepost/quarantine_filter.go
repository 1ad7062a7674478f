package main

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/oncepost/oncepost/internal/admin"
	"github.com/oncepost/oncepost/internal/cli"
)

type quarantineFilter struct {
	Consumer   string        `placeholder:"NAME" help:"Of this consumer."`
	Topic      string        `placeholder:"NAME" help:"From this topic."`
	Partition  *int32        `placeholder:"N" help:"From this partition."`
	Key        string        `placeholder:"TEXT" help:"With this key."`
	Tenant     string        `placeholder:"NAME" help:"Of this tenant."`
	MessageID  string        `placeholder:"ID" help:"With this message ID."`
	WithReason []string      `placeholder:"REASON" help:"failed, postponed, held, undecodable, no_identity or conflict."`
	Cause      string        `placeholder:"TEXT" help:"Whose cause contains this."`
	CauseID    admin.CauseID `placeholder:"ID" help:"In this group, from the list of causes."`
	Since      moment        `placeholder:"TIME" help:"Quarantined since an RFC 3339 time, or within a duration such as 2h."`
	Until      moment        `placeholder:"TIME" help:"Quarantined before that."`
}

func (f quarantineFilter) filter() (admin.RecordFilter, error) {
	filter := admin.RecordFilter{
		Consumer: f.Consumer, Topic: f.Topic, Partition: f.Partition, Key: f.Key, Tenant: f.Tenant, MessageID: f.MessageID,
		Cause: f.Cause, CauseID: f.CauseID, Since: f.Since.at, Until: f.Until.at,
	}
	for _, written := range f.WithReason {
		reason := admin.Reason(strings.ReplaceAll(cli.Word([]byte(written)), "-", "_"))
		if !slices.Contains(admin.Reasons, reason) {
			return filter, fmt.Errorf("--with-reason %q is not one of %v", written, admin.Reasons)
		}
		filter.Reasons = append(filter.Reasons, reason)
	}
	return filter, nil
}

// QuarantineSelection is what a repair applies to.
type QuarantineSelection struct {
	IDs    []int64          `arg:"" optional:"" name:"id" help:"Records' IDs, from the list."`
	All    bool             `help:"Every record, or every one that the filters match."`
	Filter quarantineFilter `embed:"" group:"Filters"`
}

func (s *QuarantineSelection) plan(ctx context.Context, app *cli.App) (a *admin.Admin, plan admin.RecordsPlan, err error) {
	filter, err := s.Filter.filter()
	if err == nil {
		a, err = connect(ctx, app)
	}
	if err != nil {
		return nil, plan, err
	}
	filter.IDs = s.IDs
	plan, err = a.PlanRecords(ctx, filter, s.All)
	return a, plan, err
}
