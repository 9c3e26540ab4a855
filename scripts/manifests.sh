#!/bin/sh
# Writes the packaged charts and the plain manifest into the directory $1.
#
#   IMAGE        the image's name; default fedsync:<version>. If it names a registry, the charts default to it
#   HELM_BINARY  default the helm on PATH
#   KUBECTL      default the kubectl on PATH
set -eu

out=${1:?name a directory}
root=$(cd "$(dirname "$0")/.." && pwd)
helm=${HELM_BINARY:-helm}
version=$("$root/scripts/version.sh")
image=$("$root/scripts/image-name.sh")
repository=${image%:*}
tag=${image##*:}
namespace=fedsync-system

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
trap 'exit 1' INT TERM
mkdir -p -- "$out"

for chart in fedsync fedsync-agent; do
    cp -R "$root/charts/$chart" "$work"
    cp "$root/LICENSE" "$work/$chart"
    # No cluster can pull a name without a registry, so then the charts go on asking for one.
    if [ "$repository" != "${repository#*/}" ]; then
        # An empty tag follows the chart's version, also when values are reused in an upgrade.
        own_tag=$([ "$tag" = "$version" ] || echo "$tag")
        sed -e '/^image:/,/^$/!b' -e 's/# Required\. /# /' \
            -e "s|^  repository: .*|  repository: \"$repository\"|" -e "s|^  tag: .*|  tag: \"$own_tag\"|" \
            "$root/charts/$chart/values.yaml" > "$work/$chart/values.yaml"
    fi
    "$helm" package "$work/$chart" --destination "$out" > /dev/null
done

# The manifest is the chart with its default values. Helm does not manage these objects, so its marks are taken off.
mkdir "$work/plain"
"$helm" template fedsync "$out/fedsync-$version.tgz" --namespace "$namespace" \
    --set-string "image.repository=$repository,image.tag=$tag" > "$work/plain/chart.yaml"
echo "{apiVersion: v1, kind: Namespace, metadata: {name: $namespace}}" > "$work/plain/namespace.yaml"
cat > "$work/plain/kustomization.yaml" << 'END'
resources: [namespace.yaml, chart.yaml]
sortOptions: {order: legacy}
patches:
  - target: {labelSelector: app.kubernetes.io/managed-by}
    patch: '[{"op": "remove", "path": "/metadata/labels/app.kubernetes.io~1managed-by"}]'
  - target: {kind: Deployment}
    patch: '[{"op": "remove", "path": "/spec/template/metadata/labels/app.kubernetes.io~1managed-by"}]'
  - target: {kind: CustomResourceDefinition}
    patch: '[{"op": "remove", "path": "/metadata/annotations/helm.sh~1resource-policy"}]'
END
"${KUBECTL:-kubectl}" kustomize "$work/plain" > "$work/objects.yaml"
cat - "$work/objects.yaml" > "$out/fedsync-$version.yaml" << END
# fedsync $version. Install it with \`kubectl apply --server-side -f\`.
# Do not remove it with \`kubectl delete -f\`, which deletes the CRDs and every source: see docs/guides/uninstall.md.
END
