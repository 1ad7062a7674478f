// Package console serves the operator's pages and their JSON API, as oncepost console does, from within a service.
//
// Mount it under any prefix, behind the service's own login. Authenticate says who the caller is, and which roles they have:
//
//	c, err := console.New(pool, console.Config{
//		Prefix:  "/ops/oncepost",
//		Brokers: brokers,
//		Authenticate: func(r *http.Request) (console.User, bool) {
//			staff, ok := sessions.Staff(r)
//			return console.User{Name: staff.Email, Roles: []console.Role{console.Read}}, ok
//		},
//	})
//	if err != nil {
//		return err
//	}
//	defer c.Shutdown(ctx)
//	mux.Handle("/ops/oncepost/", c)
//
// [Read] sees everything but stored content, [Payloads] adds that, and [Repair] may change things, under the user's
// name in the audit trail. The roles hold for the whole installation, not for a tenant.
//
// The API is under api/v1, and api/v1/openapi.json describes it.
package console
