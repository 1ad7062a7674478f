// Package manifests checks deploy/kubernetes against Kubernetes' own types. It
// is a module of its own so that oncepost's users never depend on them.
package manifests

import (
	"bytes"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	apps "k8s.io/api/apps/v1"
	batch "k8s.io/api/batch/v1"
	core "k8s.io/api/core/v1"
	policy "k8s.io/api/policy/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
)

// render returns the documents that `kubectl apply -k` would send.
func render(t *testing.T, dir string) []string {
	t.Helper()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(t.Context(), "kustomize", "build", "../../../deploy/kubernetes/"+dir)
	cmd.Stderr = &stderr
	output, err := cmd.Output()
	require.NoError(t, err, "run this with: make test-deploy\n%s", &stderr)
	require.Empty(t, stderr.String())
	return strings.Split(string(output), "\n---\n")
}

func decode(t *testing.T, document string) (runtime.Object, error) {
	t.Helper()
	scheme := runtime.NewScheme()
	kinds := runtime.NewSchemeBuilder(apps.AddToScheme, batch.AddToScheme, core.AddToScheme, policy.AddToScheme)
	require.NoError(t, kinds.AddToScheme(scheme))
	object, _, err := serializer.NewCodecFactory(scheme, serializer.EnableStrict).UniversalDeserializer().Decode([]byte(document), nil, nil)
	return object, err
}

// all decodes every document strictly, and returns those of one kind.
func all[T runtime.Object](t *testing.T) (found []T) {
	t.Helper()
	for _, document := range append(render(t, "migrate"), render(t, "services")...) {
		object, err := decode(t, document)
		require.NoError(t, err, document)
		if wanted, ok := object.(T); ok {
			found = append(found, wanted)
		}
	}
	require.NotEmpty(t, found)
	return found
}

func TestTheSchemaCheckRefusesMistakes(t *testing.T) {
	var deployment string
	for _, document := range render(t, "services") {
		if strings.Contains(document, "kind: Deployment") {
			deployment = document
		}
	}
	for right, wrong := range map[string]string{
		"readinessProbe:": "readinessprobe:", "replicas: 2": "replicas: two", "apps/v1": "apps/v2", "cpu: ": "cpu: lots",
	} {
		_, err := decode(t, strings.Replace(deployment, right, wrong, 1))
		require.Error(t, err, wrong)
	}
}

func TestEveryPodIsRestrictedAndBounded(t *testing.T) {
	pods := []core.PodSpec{all[*batch.Job](t)[0].Spec.Template.Spec}
	for _, deployment := range all[*apps.Deployment](t) {
		pods = append(pods, deployment.Spec.Template.Spec)
	}
	require.Len(t, pods, 5)
	secrets := map[string]bool{}
	for _, pod := range pods {
		require.True(t, *pod.SecurityContext.RunAsNonRoot)
		require.Equal(t, core.SeccompProfileTypeRuntimeDefault, pod.SecurityContext.SeccompProfile.Type)
		require.False(t, *pod.AutomountServiceAccountToken)
		require.Len(t, pod.Containers, 1)
		container := pod.Containers[0]
		require.True(t, *container.SecurityContext.ReadOnlyRootFilesystem)
		require.False(t, *container.SecurityContext.AllowPrivilegeEscalation)
		require.Equal(t, []core.Capability{"ALL"}, container.SecurityContext.Capabilities.Drop)
		require.False(t, container.Resources.Requests.Cpu().IsZero())
		require.False(t, container.Resources.Limits.Memory().IsZero())
		require.Equal(t, all[*core.ConfigMap](t)[0].Name, container.EnvFrom[0].ConfigMapRef.Name)
		require.Equal(t, pod.Volumes[0].Name, container.VolumeMounts[0].Name)
		secrets[pod.Volumes[0].Secret.SecretName] = true
	}
	require.Len(t, secrets, len(pods), "each role has a secret of its own")
}

func TestEveryDeploymentIsProbedAndStopsInTime(t *testing.T) {
	settings, budgets := all[*core.ConfigMap](t)[0].Data, all[*policy.PodDisruptionBudget](t)
	grace, err := time.ParseDuration(settings["ONCEPOST_GRACE_PERIOD"])
	require.NoError(t, err)
	for _, deployment := range all[*apps.Deployment](t) {
		pod := deployment.Spec.Template
		container, needed := pod.Spec.Containers[0], int64(grace.Seconds())
		if container.Lifecycle != nil {
			needed += container.Lifecycle.PreStop.Sleep.Seconds
		}
		require.Greater(t, *pod.Spec.TerminationGracePeriodSeconds, needed, deployment.Name)
		for path, probe := range map[string]*core.Probe{"/healthz": container.LivenessProbe, "/readyz": container.ReadinessProbe} {
			require.Equal(t, path, probe.HTTPGet.Path)
			require.Equal(t, settings["ONCEPOST_ADMIN_LISTEN"], "0.0.0.0:"+port(t, container, probe.HTTPGet.Port.StrVal))
		}
		require.True(t, selects(t, deployment.Spec.Selector, pod))
		covering := 0
		for _, budget := range budgets {
			if selects(t, budget.Spec.Selector, pod) {
				covering++
			}
		}
		require.Equal(t, 1, covering, "disruption budgets of %s", deployment.Name)
	}
}

func TestEachServiceReachesItsOwnDeploymentAlone(t *testing.T) {
	reached := map[string][]string{}
	for _, service := range all[*core.Service](t) {
		for _, deployment := range all[*apps.Deployment](t) {
			if pod := deployment.Spec.Template; selects(t, &meta.LabelSelector{MatchLabels: service.Spec.Selector}, pod) {
				reached[service.Name] = append(reached[service.Name], deployment.Name)
				container := pod.Spec.Containers[0]
				require.Contains(t, container.Command, "--listen=0.0.0.0:"+port(t, container, service.Spec.Ports[0].TargetPort.StrVal))
			}
		}
	}
	require.Equal(t, map[string][]string{"ledger-api": {"ledger-api"}, "ledger-console": {"ledger-console"}}, reached)
}

func selects(t *testing.T, selector *meta.LabelSelector, pod core.PodTemplateSpec) bool {
	t.Helper()
	parsed, err := meta.LabelSelectorAsSelector(selector)
	require.NoError(t, err)
	return parsed.Matches(labels.Set(pod.Labels))
}

func port(t *testing.T, container core.Container, name string) string {
	t.Helper()
	for _, p := range container.Ports {
		if p.Name == name {
			return strconv.Itoa(int(p.ContainerPort))
		}
	}
	t.Fatalf("%s has no port named %s", container.Name, name)
	return ""
}
