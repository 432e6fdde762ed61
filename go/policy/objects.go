package policy

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"maps"
	"slices"

	"trowel.test/go/client"
	"trowel.test/go/trowelv1"
)

type ref struct{ apiVersion, kind, namespace, name string }

func refOf(object map[string]any) ref {
	metadata := object["metadata"]
	return ref{text(object, "apiVersion"), text(object, "kind"), text(metadata, "namespace"), text(metadata, "name")}
}

func targetOf(change *trowelv1.Change) ref {
	target := change.GetTarget()
	return ref{target.GetApiVersion(), target.GetKind(), target.GetNamespace(), target.GetName()}
}

// created returns the object as Kubernetes takes it, and so with a Secret's values.
func created(create *trowelv1.Create) map[string]any {
	secret := create.GetSecret()
	if secret == nil {
		return client.FromStruct(create.GetObject())
	}
	return map[string]any{
		"apiVersion": "v1", "kind": "Secret", "metadata": client.FromStruct(secret.GetMetadata()),
		"type": cmp.Or(secret.GetType(), "Opaque"), "data": secretData(secret),
	}
}

// mergePatch returns the patch as Kubernetes takes it, and so with a Secret's values.
func mergePatch(patch *trowelv1.Patch) map[string]any {
	merge := client.FromStruct(patch.GetMerge())
	if patch.GetValues() != nil {
		maps.Copy(section(merge, "data"), secretData(patch.GetValues()))
	}
	return merge
}

func secretData(secret *trowelv1.Secret) map[string]any {
	data := map[string]any{}
	for key, value := range secret.GetData() {
		data[key] = base64.StdEncoding.EncodeToString(value)
	}
	for key, value := range secret.GetStringData() {
		data[key] = base64.StdEncoding.EncodeToString([]byte(value))
	}
	return data
}

// at returns nil if there is no such field.
func at(value any, path ...string) any {
	for _, key := range path {
		fields, _ := value.(map[string]any)
		value = fields[key]
	}
	return value
}

func text(value any, path ...string) string {
	found, _ := at(value, path...).(string)
	return found
}

// section returns the map under the key, and first puts one there if need be.
func section(object map[string]any, key string) map[string]any {
	fields, ok := object[key].(map[string]any)
	if !ok {
		fields = map[string]any{}
		object[key] = fields
	}
	return fields
}

func setting(section, field string, value any) map[string]any {
	return map[string]any{section: map[string]any{field: value}}
}

// hasOnly reports whether the value is a map with no other keys.
func hasOnly(value any, keys ...string) bool {
	fields, ok := value.(map[string]any)
	for key := range fields {
		if !slices.Contains(keys, key) {
			return false
		}
	}
	return ok
}

// equal compares as JSON, so a number's Go type does not matter.
func equal(a, b any) bool {
	left, errLeft := json.Marshal(a)
	right, errRight := json.Marshal(b)
	return errLeft == nil && errRight == nil && bytes.Equal(left, right)
}
