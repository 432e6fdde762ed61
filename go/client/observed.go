package client

import (
	"encoding/base64"
	"fmt"
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/types/known/structpb"

	"trowel.test/go/trowelv1"
)

// lastApplied is where kubectl keeps a copy of a whole object, a Secret's values included.
const lastApplied = "kubectl.kubernetes.io/last-applied-configuration"

// Trim returns only what the query asks of an object. It leaves the object as it is, and shares values with it.
func Trim(query *trowelv1.Query, object map[string]any) map[string]any {
	trimmed := object
	if query.GetMetadataOnly() || len(query.GetFields()) > 0 {
		trimmed = map[string]any{}
		fields := []string{"apiVersion", "kind", "metadata"}
		if !query.GetMetadataOnly() {
			fields = append(fields, query.GetFields()...)
		}
		for _, field := range fields {
			trimmed = overlay(trimmed, only(object, strings.Split(field, ".")...))
		}
	}
	return without(trimmed, "metadata", "managedFields")
}

// observe gathers what the queries found, so that each object appears once with all that was asked of it.
func observe(queries []*trowelv1.Query, found [][]map[string]any) (*trowelv1.Observed, error) {
	objects := map[string]map[string]any{}
	for i, query := range queries {
		for _, object := range found[i] {
			object = withKeys(query, Trim(query, object))
			id := fmt.Sprintf("%s %s %s/%s", query.GetApiVersion(), query.GetKind(),
				text(object, "metadata", "namespace"), text(object, "metadata", "name"))
			if first := objects[id]; first != nil {
				// The first reading's metadata stay, so that a change that rests on it is refused if stale.
				object = overlay(first, without(object, "metadata"))
			}
			objects[id] = object
		}
	}

	observed := &trowelv1.Observed{Fetched: queries}
	for _, id := range slices.Sorted(maps.Keys(objects)) {
		if err := add(observed, objects[id], strings.HasPrefix(id, "v1 Secret ")); err != nil {
			return nil, fmt.Errorf("%s: %w", id, err)
		}
	}
	return observed, nil
}

func add(observed *trowelv1.Observed, object map[string]any, isSecret bool) error {
	if isSecret {
		secret, err := toSecret(object)
		observed.Secrets = append(observed.Secrets, secret)
		return err
	}
	message, err := structpb.NewStruct(object)
	observed.Objects = append(observed.Objects, message)
	return err
}

// withKeys drops the values of a Secret that the query does not ask for.
func withKeys(query *trowelv1.Query, object map[string]any) map[string]any {
	if query.GetKind() != "Secret" || len(query.GetKeys()) == 0 {
		return object
	}
	kept := without(object, "data")
	for _, key := range query.GetKeys() {
		kept = overlay(kept, only(object, "data", key))
	}
	return kept
}

// toSecret never quotes a value in its error.
func toSecret(object map[string]any) (*trowelv1.Secret, error) {
	fields, _ := object["metadata"].(map[string]any)
	metadata, err := structpb.NewStruct(without(fields, "annotations", lastApplied))
	if err != nil {
		return nil, err
	}
	secret := &trowelv1.Secret{Metadata: metadata, Type: text(object, "type"), Data: map[string][]byte{}}
	data, _ := object["data"].(map[string]any)
	for key := range data {
		if secret.Data[key], err = base64.StdEncoding.DecodeString(text(data, key)); err != nil {
			return nil, fmt.Errorf("data.%s: is not base64", key)
		}
	}
	return secret, nil
}
