package api

import (
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"net/http"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/console/internal/access"
	"github.com/oncepost/oncepost/console/internal/params"
	"github.com/oncepost/oncepost/console/internal/repair"
)

var update = flag.Bool("update", false, "write openapi.json from the routes")

// The console's own tests check each real response against the document.
func TestTheDocumentHasExactlyTheRoutesAndTheirTypes(t *testing.T) {
	described, err := json.MarshalIndent(describe(Routes()), "", " ")
	require.NoError(t, err)
	if described = append(described, '\n'); *update {
		require.NoError(t, os.WriteFile("openapi.json", described, 0o644))
	} else {
		require.Equal(t, string(described), string(document), "to accept the change: go test ./console/internal/api -update")
	}
	loaded, err := openapi3.NewLoader().LoadFromData(described)
	require.NoError(t, err)
	require.NoError(t, loaded.Validate(t.Context()))
}

func TestEveryRepairHasARoute(t *testing.T) {
	for _, definition := range repair.Definitions {
		require.True(t, slices.ContainsFunc(Routes(), func(r Route) bool { return r.Starts == definition.Kind }), definition.Kind)
	}
}

// Such a field is hidden, which is safe, but may be one that a viewer needs.
func TestNoFieldIsHiddenByOversight(t *testing.T) {
	var unlisted []string
	for _, route := range Routes() {
		unlisted = append(unlisted, access.Unlisted(route.Output)...)
	}
	for _, definition := range repair.Definitions {
		unlisted = append(unlisted, access.Unlisted(definition.AdminPlan)...)
	}
	// The console's own types are put together after the redaction.
	unlisted = slices.DeleteFunc(unlisted, func(field string) bool {
		from, _, _ := strings.Cut(field, ".")
		return from == "view" || from == "repair" || from == "access"
	})
	require.Empty(t, slices.Compact(slices.Sorted(slices.Values(unlisted))), "say in access/fields.go whether each is stored content")
}

const overview = "All that the command oncepost shows and repairs. Objects are those of its --json, and may gain members.\n\n" +
	"Without the role payloads, stored bytes and headers are null or empty, and error texts that may quote them are replaced.\n\n" +
	"A repair's path with /plan added says what it would do. Send that plan's token with the same arguments, and the repair " +
	"is carried out once and as shown, or refused with 409."

func describe(routes []Route) *openapi3.T {
	s := schemas{openapi3.Schemas{}, map[string]reflect.Type{}}
	problem := func(description string) *openapi3.ResponseRef {
		return respond(description, "application/problem+json", s.of(reflect.TypeFor[access.Problem]()))
	}
	doc := &openapi3.T{
		OpenAPI: "3.0.3", Info: &openapi3.Info{Title: "oncepost console", Version: "1", Description: overview},
		// Relative to this document, so that it holds under any prefix.
		Servers: openapi3.Servers{{URL: "../.."}}, Paths: openapi3.NewPaths(),
		Security: openapi3.SecurityRequirements{{"token": {}}},
		Components: &openapi3.Components{
			Schemas:         s.named,
			SecuritySchemes: openapi3.SecuritySchemes{"token": {Value: &openapi3.SecurityScheme{Type: "http", Scheme: "bearer"}}},
			Responses: openapi3.ResponseBodies{
				"Problem": problem("400 for a bad argument, 401 for an unknown token, 403 for a missing role, 404, 409 if the state does not allow it, 413, or 503 while a server is down."),
				"Running": respond("It is still running. The Location header says where to follow it.", "application/json", s.of(reflect.TypeFor[repair.Run]())),
			},
			Parameters: openapi3.ParametersMap{
				"IdempotencyKey": header("Idempotency-Key", "Makes a repair that has no plan's token happen once, for a week."),
				"Prefer":         header("Prefer", "respond-async, to get 202 at once and not after 20 seconds."),
			},
		},
	}
	for _, route := range routes {
		doc.AddOperation(Root+route.Path, route.Method, s.operation(route))
	}
	return doc
}

func respond(description, contentType string, schema *openapi3.SchemaRef) *openapi3.ResponseRef {
	return &openapi3.ResponseRef{Value: openapi3.NewResponse().WithDescription(description).WithContent(openapi3.NewContentWithSchemaRef(schema, []string{contentType}))}
}

func header(name, description string) *openapi3.ParameterRef {
	return &openapi3.ParameterRef{Value: openapi3.NewHeaderParameter(name).WithDescription(description).WithSchema(openapi3.NewStringSchema())}
}

func (s schemas) operation(route Route) *openapi3.Operation {
	operation := &openapi3.Operation{
		OperationID: route.ID, Summary: route.Summary, Tags: []string{strings.Split(route.Path, "/")[1]},
		Responses: openapi3.NewResponses(openapi3.WithStatus(http.StatusOK, respond("OK", "application/json", s.of(route.Output)))),
	}
	operation.Responses.Set("default", &openapi3.ResponseRef{Ref: "#/components/responses/Problem"})
	if len(route.Roles) > 0 {
		operation.Description = fmt.Sprintf("Roles: %s.", strings.Trim(fmt.Sprint(route.Roles), "[]"))
	}
	fields, body := params.Fields(route.Input), openapi3.NewObjectSchema().WithoutAdditionalProperties()
	if route.Starts != "" {
		if !route.Starts.ChangesNothing() {
			maps.Copy(fields, params.Fields(reflect.TypeFor[repair.Submission]()))
			body.Required = []string{"reason"}
		}
		operation.Responses.Set("202", &openapi3.ResponseRef{Ref: "#/components/responses/Running"})
		operation.Parameters = openapi3.Parameters{{Ref: "#/components/parameters/IdempotencyKey"}, {Ref: "#/components/parameters/Prefer"}}
	}
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		field := fields[name]
		schema := s.of(field.Type)
		switch {
		case slices.Contains(PathNames(route.Path), name):
			if schema.Value.Items != nil { // the path has one of the list
				schema = schema.Value.Items
			}
			operation.AddParameter(openapi3.NewPathParameter(name).WithDescription(field.Tag.Get("doc")).WithSchema(schema.Value))
		case route.Method == http.MethodGet:
			operation.AddParameter(openapi3.NewQueryParameter(name).WithDescription(field.Tag.Get("doc")).WithSchema(schema.Value))
		default:
			schema.Value.Description = cmp.Or(field.Tag.Get("doc"), schema.Value.Description)
			body.Properties[name] = schema
		}
	}
	if route.Method == http.MethodPost {
		operation.RequestBody = &openapi3.RequestBodyRef{Value: openapi3.NewRequestBody().WithRequired(route.Starts != "").WithJSONSchema(body)}
	}
	return operation
}
