//! Renders a chart for one set of values and APIs: two runs of helm, whose differences are its random values.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use serde_json::Value;

use super::{
    build::{keep, tree_limit, unreadable},
    helm::{Helm, Run},
    sandbox::Limits,
};
use crate::{
    api::Reason,
    config::input::{Author, each_object},
    model::{Apis, Cluster, Failure, Hash, Meta, ObjectKey, canonical, kind_of},
    render::{Bundle, Chart, Provenance, Revision, Values, are_alike, differences, may_be_kept, within},
    runtime::Budget,
};

/// The CPU time of one run.
const CPU_LIMIT: Duration = Duration::from_secs(30);

/// What every rendering is made with.
#[derive(Clone)]
pub struct Printing {
    pub helm: Helm,
    pub budget: Budget,
    pub cpu: Duration,
}

/// Renders the charts of one source, once for each set of inputs.
#[derive(Default)]
pub struct Printer {
    /// By the fingerprints of the values and of the APIs.
    results: HashMap<(Hash, Option<Hash>), Result<Arc<Bundle>, Failure>>,
    /// Whether each rendering since this was last taken has succeeded.
    pub outcomes: Vec<bool>,
}

impl Printing {
    pub fn new(helm: Helm, budget: Budget) -> Self {
        Self { helm, budget, cpu: CPU_LIMIT }
    }
}

impl Printer {
    /// `base` as this member is to get it. It blocks while helm runs, which is given up once `is_wanted` is false.
    pub fn revision(
        &mut self,
        printing: &Printing,
        base: &Arc<Revision>,
        (cluster, apis): (&Cluster, Option<&Apis>),
        is_wanted: &(dyn Fn() -> bool + Sync),
    ) -> Result<Revision, Failure> {
        let printed = base.charts().iter().map(|chart| self.print(printing, (chart, cluster, apis), is_wanted));
        Ok(base.charted(printed.collect::<Result<_, _>>()?, apis.map(Apis::hash)))
    }

    fn print(
        &mut self,
        printing: &Printing,
        (chart, cluster, apis): (&Chart, &Cluster, Option<&Apis>),
        is_wanted: &(dyn Fn() -> bool + Sync),
    ) -> Result<Arc<Bundle>, Failure> {
        let values = chart.values(cluster)?;
        let id = (values.fingerprint, apis.map(Apis::hash));
        if let Some(known) = self.results.get(&id) {
            return known.clone();
        }
        // A chart's own CRDs change the APIs halfway through its install. Its random values must still match.
        let mut earlier = self.results.iter().filter(|((other, _), _)| *other == values.fingerprint);
        let earlier = earlier.find_map(|(_, result)| result.as_deref().ok());
        let _charge = printing.budget.count_program();
        let limits = Limits { memory: printing.budget.program_limit(), cpu: printing.cpu };
        let run = Run { chart, values: &values.merged, apis, limits, is_wanted };
        let result = render(printing, &run, &values, earlier).map(Arc::new);
        if is_wanted() {
            self.outcomes.push(result.is_ok());
            if !result.as_ref().is_err_and(|failure| failure.reason == Reason::ContentUnavailable) {
                self.results.insert(id, result.clone());
            }
        }
        result
    }

    /// Forgets what nobody holds any more.
    pub fn drop_unused(&mut self) {
        self.results.retain(|_, result| result.as_ref().map_or(true, |bundle| Arc::strong_count(bundle) > 1));
    }

    /// Has each rendering that failed made again when it is next asked for.
    pub fn forget_failures(&mut self) {
        self.results.retain(|_, result| result.is_ok());
    }
}

fn render(printing: &Printing, run: &Run<'_>, values: &Values, earlier: Option<&Bundle>) -> Result<Bundle, Failure> {
    let (chart, tree) = (run.chart, tree_limit(&printing.budget));
    let in_entry = |failure| within(&chart.field, failure);
    let first = printing.helm.template(run, false).map_err(in_entry)?;
    if chart.package.reads_clock {
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        std::thread::sleep(Duration::from_secs(1) - Duration::from_nanos(now.subsec_nanos().into()));
    }
    let second = Some(printing.helm.template(run, true).map_err(in_entry)?).filter(|second| *second != first);

    let mut others: HashMap<ObjectKey, Vec<u8>> = HashMap::new();
    if let Some(output) = &second {
        each_printed(chart, output, tree, |object, _| {
            others.extend((!Bundle::leaves_out(&object)).then(|| (key_of(chart, &object), canonical(&object))));
            Ok(())
        })?;
    }
    let known: HashMap<_, _> =
        earlier.iter().flat_map(|it| it.generated()).map(|(key, at, it)| ((key, at), it)).collect();
    let draw = earlier.map_or_else(|| rand::random::<u32>().max(1), Bundle::draw);
    let provenance = Provenance { release: values.release, is_secret: chart.is_secret(), generated: Vec::new(), draw };
    let mut bundle = Bundle::new(&chart.field, &chart.namespace, provenance, Hash::default());
    each_printed(chart, &first, tree, |mut object, place| {
        let (key, mut generated) = (key_of(chart, &object), Vec::new());
        if second.is_some() && !Bundle::leaves_out(&object) {
            let other = others.get(&key).ok_or_else(|| unsteady(chart, place))?;
            generated = differences(&object, &serde_json::from_slice(other).unwrap_or_default());
        }
        for pointer in &generated {
            let field =
                object.pointer_mut(pointer).filter(|_| may_be_kept(pointer)).ok_or_else(|| unsteady(chart, place))?;
            if let Some(value) = known.get(&(&key, pointer.as_str())).filter(|value| are_alike(value, field)) {
                field.clone_from(value);
            }
        }
        bundle.add(object, &generated, place).map(drop)
    })?;
    if others.len() > bundle.keys().count() {
        return Err(unsteady(chart, "helm's output"));
    }
    finish(bundle, run, &printing.budget)
}

fn finish(mut bundle: Bundle, Run { chart, apis, .. }: &Run<'_>, budget: &Budget) -> Result<Bundle, Failure> {
    if bundle.keys().next().is_none() {
        let message = "the chart prints no object; to remove its copies, remove the entry";
        return Err(within(&chart.field, Failure::new(Reason::RenderFailed, message)));
    }
    if chart.package.calls_lookup {
        bundle.warn("the chart calls lookup, which finds nothing here, as with `helm template`");
    }
    if chart.package.reads_revision
        && bundle.keys().any(|key| key.kind().is("batch", "Job") && key.name().ends_with('1'))
    {
        let cure = "for a Job that it names, set fedsync.io/on-immutable: Recreate by an override";
        bundle.warn(&format!(".Release.Revision is always 1 here; {cure}"));
    }
    if let Some(api) = apis.iter().flat_map(|apis| apis.unlisted()).find(|api| chart.package.named_apis.contains(*api))
    {
        bundle.doubt(&format!(
            "the chart asks for a kind of {api}, which the member cannot list; nothing is deleted until it can"
        ));
    }
    keep(budget, bundle.bytes())?.into_iter().for_each(|charge| bundle.keep_charge(charge));
    Ok(bundle)
}

/// Gives `take` each object with the template that printed it.
fn each_printed(
    chart: &Chart,
    output: &[u8],
    tree: usize,
    mut take: impl FnMut(Value, &str) -> Result<(), Failure>,
) -> Result<(), Failure> {
    const START: &[u8] = b"---\n# Source: ";
    let mut starts: Vec<usize> =
        memchr::memmem::find_iter(output, START).filter(|at| *at == 0 || output[at - 1] == b'\n').collect();
    starts.insert(0, 0);
    starts.push(output.len());
    for piece in starts.windows(2).map(|bounds| &output[bounds[0]..bounds[1]]) {
        let name = piece.strip_prefix(START).and_then(|rest| rest.split(|byte| *byte == b'\n').next());
        let name = name.map_or("helm's output".into(), String::from_utf8_lossy);
        let read = each_object(piece, &name, (Author::Helm, tree), |_, object| take(object, &name));
        read.map_err(|error| within(&chart.field, unreadable(error, chart.is_secret())))??;
    }
    Ok(())
}

fn key_of(chart: &Chart, object: &Value) -> ObjectKey {
    let namespace = if object.namespace().is_empty() { &chart.namespace } else { object.namespace() };
    let name = if object.name().is_empty() { object.meta("generateName") } else { object.name() };
    ObjectKey::new(kind_of(object), namespace, name)
}

fn unsteady(chart: &Chart, place: &str) -> Failure {
    let why = "an object's name, or the name of a label or an annotation, differs at each rendering; if no value sets it, change the chart";
    Failure::new(Reason::RenderFailed, format!("{}: {place}: {why}", chart.field))
}
