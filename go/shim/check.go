package shim

import (
	"context"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/metadata"
)

// Check says why the shim cannot work, if it cannot list its objects or reach the service. Use it for a readiness
// probe, so that a rolling update never replaces working shims with broken ones.
func (s *Shim) Check(ctx context.Context) error {
	api, err := metadata.NewForConfig(s.config)
	if err != nil {
		return err
	}
	for _, options := range s.options.Controllers {
		resource := clusterResource.GroupVersion().WithResource(strings.ToLower(string(options.Kind)) + "s")
		if _, err := api.Resource(resource).List(ctx, metav1.ListOptions{Limit: 1}); err != nil {
			return fmt.Errorf("cannot list %s: %w", options.Kind, err)
		}
	}
	if _, err := s.service.Providers(ctx); err != nil {
		return fmt.Errorf("cannot reach the service: %w", err)
	}
	return nil
}
