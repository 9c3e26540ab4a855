//! A source's content: immutable, and shared by all members.

use std::{
    collections::BTreeSet,
    fmt,
    sync::{Arc, OnceLock},
};

use bytes::Bytes;
use compact_str::CompactString;
use serde_json::{Map, Value, json};

use super::{
    Body, Effort, Member, Rendered, TemplateObject, Tier,
    blueprint::Blueprint,
    bundle::Bundle,
    chart::Chart,
    content::{ContentHashes, Expandable, Manifest},
    failed, graph,
    json::{pack, remove, unpack},
    parts::{Content, Parts},
    pass::Pass,
    plain::CheckedPlain,
    rules::{Override, Rules, matches},
};
use crate::{
    api::{SourceSpec, marks},
    definition::preview,
    model::{
        Cluster, Extent, Failure, GroupKind, Hash, Inputs, Meta, ObjectKey, ObjectList, SourceKey, TreeLimits, kind_of,
    },
};

/// What the values of a render's expressions are charged as.
const EXPRESSIONS_MEMORY: usize = 8 << 20;
/// An instance that takes more memory than this is not evaluated just to find its image.
const PREVIEWED_TREE: usize = 64 << 10;

pub struct Revision {
    owner: SourceKey,
    id: CompactString,
    fingerprint: Hash,
    essence: Hash,
    version: Option<Box<str>>,
    pub(super) origin: Origin,
    /// Of its first render, the bodies that other members may have too.
    first: OnceLock<Box<[Option<Arc<Body>>]>>,
    /// The objects of its first whole render.
    objects: OnceLock<Arc<ObjectList>>,
}

pub(super) enum Origin {
    Plain {
        inline: Box<[Manifest]>,
        templates: Box<[Arc<TemplateObject>]>,
        rules: Arc<Rules>,
        content: Option<Box<Content>>,
    },
    /// A plain revision with what its charts print for some members, whose APIs have this hash.
    Charted {
        base: Arc<Revision>,
        printed: Box<[Arc<Bundle>]>,
        apis: Option<Hash>,
    },
    Instance {
        blueprint: Arc<Blueprint>,
        instance: Bytes,
        tree: usize,
    },
    /// What a member runs while it waits, with the claims of what it waits for.
    Awaiting {
        runs: Arc<Revision>,
        coming: Option<Arc<Revision>>,
    },
}

impl Revision {
    /// The content of a `FederatedResource` or a `ClusterFederatedResource`.
    pub fn plain(owner: &SourceKey, generation: i64, spec: &SourceSpec, parts: Parts) -> Result<Revision, Failure> {
        let CheckedPlain { inline, templates, rules, content, hashes, essence, version } =
            CheckedPlain::new(owner, generation, spec, parts)?;
        let origin = Origin::Plain { inline, templates, rules, content };
        Ok(Self { essence, ..Self::new(owner, hashes, version, origin) })
    }

    /// This revision for the members for which its charts have `printed` these objects. It has the same id.
    /// `apis` is the hash of what those members serve, if they were asked.
    pub fn charted(self: &Arc<Self>, printed: Vec<Arc<Bundle>>, apis: Option<Hash>) -> Revision {
        let parts = printed.iter().map(|bundle| bundle.hashes.exact).chain(apis);
        let fingerprint = Hash::of_parts(parts.chain([self.fingerprint]));
        self.derived(fingerprint, Origin::Charted { base: self.clone(), printed: printed.into(), apis })
    }

    /// This revision for a member that waits for `coming`, if that is known. It has the same id.
    pub fn awaiting(self: &Arc<Self>, coming: Option<&Arc<Self>>) -> Revision {
        let fingerprint = Hash::of_parts([self.fingerprint, coming.map(|it| it.fingerprint).unwrap_or_default()]);
        self.derived(fingerprint, Origin::Awaiting { runs: self.clone(), coming: coming.cloned() })
    }

    /// If it is from [`Self::awaiting`], whether what the member waits for is known.
    pub fn knows_coming(&self) -> Option<bool> {
        if let Origin::Awaiting { coming, .. } = &self.origin { Some(coming.is_some()) } else { None }
    }

    /// A stored revision keeps its id, though the Secrets in it have moved on.
    pub fn with_id(self, id: &str) -> Self {
        Self { id: id.into(), ..self }
    }

    fn derived(&self, fingerprint: Hash, origin: Origin) -> Self {
        let (owner, id, essence) = (self.owner.clone(), self.id.clone(), self.essence);
        let (first, objects) = Default::default();
        Self { owner, id, fingerprint, essence, version: None, origin, first, objects }
    }

    /// The charts that must be rendered before a member can be given it: see [`Self::charted`].
    pub fn charts(&self) -> &[Chart] {
        match &self.origin {
            Origin::Plain { content: Some(content), .. } => &content.charts,
            _ => &[],
        }
    }

    /// Whether it is `other`, or `other` with its charts rendered.
    pub fn is_of(self: &Arc<Self>, other: &Arc<Self>) -> bool {
        Arc::ptr_eq(if let Origin::Charted { base, .. } = &self.origin { base } else { self }, other)
    }

    /// Whether a Secret feeds some of its content.
    pub fn has_secret_content(&self) -> bool {
        self.charts().iter().any(Chart::is_secret) || self.bundles().any(Bundle::is_secret)
    }

    /// The CRDs in its content.
    pub fn bundled_crds(&self) -> impl Iterator<Item = Value> {
        let crds = self.bundles().flat_map(|bundle| &bundle.manifests).filter(|it| it.key.kind().is_crd());
        crds.filter_map(|crd| crd.json().map(|json| unpack(json)))
    }

    /// What its content and its references bring that decides the set of copies.
    pub fn inputs(&self) -> Inputs {
        self.content().map(|content| content.inputs.clone()).unwrap_or_default()
    }

    /// The content of an instance of a definition.
    pub fn instance(owner: &SourceKey, blueprint: &Arc<Blueprint>, instance: &Value) -> Result<Revision, Failure> {
        let mut visible = visible_part(instance);
        let json = pack(&visible);
        // A host restored from a backup gives its objects new UIDs, but they are the same revision.
        remove(&mut visible, "/metadata", &["uid"]);
        let own = ContentHashes { public: Hash::of_json(&visible), exact: Hash::of_bytes(&json) };
        let tree = Extent::of(&visible).tree;
        let has_workload = blueprint.kinds.iter().any(|kind| Tier::of(kind) == Tier::Workload);
        let outlines = (has_workload && tree < PREVIEWED_TREE).then(|| preview(&blueprint.definition, &visible));
        let image = outlines.iter().flatten().find_map(|outline| outline["image"].as_str()).map(String::from);
        let origin = Origin::Instance { blueprint: blueprint.clone(), instance: json, tree };
        let essence = Hash::of_parts([blueprint.hashes.public, Hash::of_json(&visible["spec"])]);
        Ok(Self { essence, ..Self::new(owner, ContentHashes::of_parts(&[blueprint.hashes, own]), image, origin) })
    }

    /// The bodies of a render, each as the one that other members hold already if it is the same.
    pub fn share(&self, bodies: Vec<Body>) -> Vec<Arc<Body>> {
        let first =
            self.first.get_or_init(|| bodies.iter().map(|it| it.is_shared.then(|| it.clone().into())).collect());
        let shared = |(place, body): (usize, Body)| {
            let known = first.get(place).and_then(Option::as_ref).filter(|known| known.is(&body));
            known.cloned().unwrap_or_else(|| body.into())
        };
        bodies.into_iter().enumerate().map(shared).collect()
    }

    /// `list`, as the one that other members hold already if it is the same.
    pub fn share_objects(&self, list: ObjectList) -> Arc<ObjectList> {
        let first = if list.is_whole { Some(self.objects.get_or_init(|| list.clone().into())) } else { None };
        first.filter(|first| ***first == list).cloned().unwrap_or_else(|| list.into())
    }

    /// The objects that can be named without a member. Only a confined source's namespace is sure.
    pub fn evident_objects(&self) -> ObjectList {
        let keys = self.manifests().map(|manifest| &manifest.key).filter(|_| self.rules().is_confined);
        ObjectList::new(BTreeSet::from_iter(keys.filter(|key| !key.name().is_empty())).into_iter(), false)
    }

    pub(super) fn new(owner: &SourceKey, hashes: ContentHashes, version: Option<String>, origin: Origin) -> Self {
        let fingerprint = Hash::of_parts([hashes.exact.as_ref(), owner.to_string().as_bytes()]);
        let (id, version) = (hashes.public.short().into(), version.map(Into::into));
        let (first, objects) = Default::default();
        Self { owner: owner.clone(), id, fingerprint, essence: hashes.public, version, origin, first, objects }
    }

    /// `status.revision`. It is short, so it must not be used alone to detect a change.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Revisions with equal fingerprints render alike. It follows Secret data, so it is never shown.
    pub fn fingerprint(&self) -> Hash {
        self.fingerprint
    }

    /// Like the id, but it follows no Secret's version, no generation, and no label or annotation of an instance. It
    /// follows the data of inline Secrets, so it is never shown.
    pub fn essence(&self) -> Hash {
        self.essence
    }

    /// What people would call it: its chart's version, its artifact's revision, or its first workload's image.
    pub fn version(&self) -> &str {
        self.version.as_deref().unwrap_or_default()
    }

    /// Every kind that it may write, sorted.
    pub fn kinds(&self) -> Vec<GroupKind> {
        match &self.origin {
            Origin::Instance { blueprint, .. } => blueprint.kinds.clone(),
            Origin::Awaiting { runs, .. } => runs.kinds(),
            Origin::Plain { .. } | Origin::Charted { .. } => {
                BTreeSet::from_iter(self.manifests().map(|manifest| manifest.key.kind())).into_iter().cloned().collect()
            }
        }
    }

    /// About how many objects it has.
    pub fn size(&self) -> usize {
        match &self.origin {
            Origin::Plain { .. } | Origin::Charted { .. } => self.manifests().count(),
            Origin::Instance { blueprint, .. } => blueprint.size,
            Origin::Awaiting { .. } => self.halves().map(Self::size).sum(),
        }
    }

    /// The replicas to split among the members; `None` if the source splits none.
    pub fn total_replicas(&self) -> Result<Option<u32>, Failure> {
        let rules = self.rules();
        let Some(target) = &rules.split else { return Ok(None) };
        let mut workloads: Vec<(ObjectKey, Option<u64>)> = match &self.origin {
            Origin::Plain { .. } | Origin::Charted { .. } => {
                self.manifests().map(|manifest| (manifest.key.clone(), manifest.replicas)).collect()
            }
            Origin::Awaiting { runs, .. } => return runs.total_replicas(),
            Origin::Instance { blueprint, instance, .. } => {
                let outline = |object: &Value| {
                    let namespace =
                        if object.namespace().is_empty() { self.owner.namespace() } else { object.namespace() };
                    (ObjectKey::new(kind_of(object), namespace, object.name()), object["spec"]["replicas"].as_u64())
                };
                preview(&blueprint.definition, &unpack(instance)).iter().map(outline).collect()
            }
        };
        workloads.retain(|(key, _)| matches(target, key));
        let problem = match &workloads[..] {
            [] => "matches no object".to_owned(),
            [(key, replicas)] => match replicas.and_then(|replicas| i32::try_from(replicas).ok()) {
                Some(total) => return Ok(Some(total.unsigned_abs())),
                None => format!("{key} needs a spec.replicas that is a whole number, the same for every cluster"),
            },
            [(first, _), (second, _), ..] => format!("matches more than one object: {first} and {second}"),
        };
        Err(failed(format!("{}.replicas.target: {problem}", rules.field)))
    }

    #[cfg(test)]
    pub fn render(&self, cluster: &Cluster, share: Option<u32>, member: &mut dyn Member) -> Rendered {
        self.render_within(cluster, share, member, &mut Effort::default()).unwrap_or_default()
    }

    /// What `cluster` should hold, unless the render is given up. `share` is its part of [`Self::total_replicas`].
    pub fn render_within(
        &self,
        cluster: &Cluster,
        share: Option<u32>,
        member: &mut dyn Member,
        effort: &mut Effort<'_>,
    ) -> Option<Rendered> {
        if let Origin::Awaiting { runs, coming } = &self.origin {
            let mut rendered = runs.render_within(cluster, share, member, effort)?;
            rendered.claim(match coming {
                Some(coming) => Some(coming.render_within(cluster, share, member, effort)?),
                None => None,
            });
            return Some(rendered);
        }
        let mut pass = Pass::new(&self.owner, self.rules(), cluster, share, member, effort);
        match &self.origin {
            Origin::Awaiting { .. } => {}
            Origin::Plain { .. } | Origin::Charted { .. } => {
                self.content().iter().flat_map(|content| &content.warnings).for_each(|warning| pass.warn(warning));
                for bundle in self.bundles() {
                    bundle.warnings().iter().for_each(|warning| pass.warn(warning));
                    pass.out.waiting.extend(bundle.doubt.clone());
                }
                if let Origin::Charted { apis: Some(apis), .. } = self.origin {
                    pass.out.inputs.add(Hash::of_bytes(b"apis"), apis);
                }
                let is_referenced = |key| self.content().is_some_and(|content| content.referenced.contains(key));
                let homes = pass.homes();
                self.manifests().for_each(|it| pass.add_manifest(it, &homes, is_referenced(&it.key)));
            }
            Origin::Instance { blueprint, instance, tree } => {
                pass.effort.spend(*tree).then_some(())?;
                graph::render(&mut pass, &blueprint.definition, &unpack(instance))
            }
        }
        Some(pass.finish()).filter(|_| !effort.is_given_up())
    }

    /// Members with equal variants get equal renders, if they answer its questions alike.
    pub fn variant(&self, cluster: &Cluster, share: Option<u32>) -> Hash {
        let labels = self.has_expressions().then_some((&cluster.name, &cluster.labels));
        let own = format!("{:?}", (self.rules().overrides_for(cluster), share, labels));
        let own = Hash::of_parts([self.fingerprint.as_ref(), own.as_bytes()]);
        self.halves().fold(own, |all, half| Hash::of_parts([all, half.variant(cluster, share)]))
    }

    /// About the most memory that a render takes, besides the bodies that it gives.
    pub fn peak_memory(&self, limits: TreeLimits) -> usize {
        let overrides = &self.rules().overrides;
        let changes: usize = overrides.iter().flat_map(Override::parts).map(|part| part.tree).sum();
        let largest = match &self.origin {
            Origin::Plain { .. } | Origin::Charted { .. } => {
                self.manifests().map(|manifest| manifest.content.tree).max().unwrap_or_default()
            }
            Origin::Instance { tree, .. } => *tree,
            Origin::Awaiting { .. } => return self.halves().map(|it| it.peak_memory(limits)).max().unwrap_or_default(),
        };
        let copied = if overrides.iter().any(|entry| entry.may_copy) { limits.copied } else { 0 };
        2 * (largest + changes) + copied + if self.has_expressions() { EXPRESSIONS_MEMORY } else { 0 }
    }

    /// About the memory that a [`super::CutRevision`] of it takes.
    pub fn cost_to_cut(&self) -> usize {
        let changes = self.rules().overrides.iter().flat_map(Override::parts);
        let parts = self.manifests().map(|manifest| &manifest.content).chain(changes);
        let (trees, is_literal) = parts.fold((0, true), |(sum, all), it| (sum + it.tree, all && it.is_literal()));
        let own = match &self.origin {
            Origin::Instance { tree, .. } => *tree,
            _ => self.halves().map(Self::cost_to_cut).sum(),
        };
        own + trees + if is_literal { 0 } else { EXPRESSIONS_MEMORY }
    }

    /// Whether a Secret's values may stand in it.
    pub fn may_hold_secrets(&self) -> bool {
        self.has_secret_content()
            || self.kinds().iter().any(|kind| kind.is("", "Secret"))
            || self.halves().any(Self::may_hold_secrets)
    }

    /// Whether some render of it may have the object with this key.
    pub fn may_have(&self, key: &ObjectKey) -> bool {
        let is_in_reach = !self.rules().is_confined || key.namespace() == self.owner.namespace();
        is_in_reach
            && match &self.origin {
                Origin::Plain { .. } | Origin::Charted { .. } => {
                    self.manifests().any(|manifest| manifest.may_become(key))
                }
                Origin::Instance { blueprint, .. } => blueprint.kinds.contains(key.kind()),
                Origin::Awaiting { .. } => self.halves().any(|half| half.may_have(key)),
            }
    }

    /// Those that [`Self::awaiting`] made it of.
    fn halves(&self) -> impl Iterator<Item = &Self> {
        let halves = if let Origin::Awaiting { runs, coming } = &self.origin { Some((runs, coming)) } else { None };
        halves.into_iter().flat_map(|(runs, coming)| [runs].into_iter().chain(coming)).map(|half| &**half)
    }

    fn has_expressions(&self) -> bool {
        let rules = self.rules();
        let written = self.manifests().map(|manifest| &manifest.content);
        matches!(self.origin, Origin::Instance { .. })
            || !rules.health.is_empty()
            || !written.chain(rules.overrides.iter().flat_map(Override::parts)).all(Expandable::is_literal)
    }

    pub(super) fn rules(&self) -> &Rules {
        match &self.origin {
            Origin::Plain { rules, .. } => rules,
            Origin::Charted { base, .. } | Origin::Awaiting { runs: base, .. } => base.rules(),
            Origin::Instance { blueprint, .. } => &blueprint.rules,
        }
    }

    /// Those of a plain source. [`Self::plain`] has refused any template that has none.
    pub(super) fn manifests(&self) -> impl Iterator<Item = &Manifest> {
        let (inline, templates) = match self.base() {
            Origin::Plain { inline, templates, .. } => (&inline[..], &templates[..]),
            _ => (&[][..], &[][..]),
        };
        let templates = templates.iter().filter_map(|template| template.manifest().ok());
        inline.iter().chain(templates).chain(self.bundles().flat_map(|bundle| &bundle.manifests))
    }

    pub(super) fn bundles(&self) -> impl Iterator<Item = &Bundle> {
        let printed = if let Origin::Charted { printed, .. } = &self.origin { &printed[..] } else { &[] };
        self.content().into_iter().flat_map(|content| &content.bundles).chain(printed.iter().map(|bundle| &**bundle))
    }

    pub(super) fn content(&self) -> Option<&Content> {
        if let Origin::Plain { content, .. } = self.base() { content.as_deref() } else { None }
    }

    fn base(&self) -> &Origin {
        if let Origin::Charted { base, .. } = &self.origin { &base.origin } else { &self.origin }
    }
}

impl fmt::Debug for Revision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Revision({}@{})", self.owner, self.id)
    }
}

/// What expressions see of an instance. The rest changes without anything to propagate.
pub fn visible_part(instance: &Value) -> Value {
    let mut metadata = Map::new();
    for field in ["name", "namespace", "uid"] {
        metadata.extend(instance["metadata"].get(field).map(|value| (field.to_owned(), value.clone())));
    }
    for field in ["labels", "annotations"] {
        let mut map = instance["metadata"][field].as_object().cloned().unwrap_or_default();
        map.retain(|key, _| !marks::is_bookkeeping(key));
        metadata.insert(field.to_owned(), map.into());
    }
    let mut spec = instance["spec"].as_object().cloned().unwrap_or_default();
    spec.remove("federation");
    json!({"apiVersion": instance["apiVersion"], "kind": instance["kind"], "metadata": metadata, "spec": spec})
}
