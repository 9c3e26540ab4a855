//! Over generated cases, `diff --config` predicts exactly what the daemon then does.
//!
//! The cases of a batch have a namespace each and share one daemon. `FEDSYNC_DIFF_SEEDS=1-20` runs
//! those batches in place of the first.

mod case;
mod manifests;
mod outcome;

use std::{
    collections::{BTreeMap, BTreeSet},
    time::{Duration, Instant},
};

use fedsync_e2e::*;

use self::{
    case::{Case, EDITS, FINALIZER, HUB, MEMBERS, PAUSED, Step},
    manifests::KINDS,
    outcome::{Objects, Place, place},
};

const THREADS: usize = 8;
/// How long a batch may go on disagreeing. Past that, all its differences are shown together.
const PATIENCE: Duration = Duration::from_secs(30);

#[test]
fn diff_predicts_what_the_daemon_does() {
    let seeds = std::env::var("FEDSYNC_DIFF_SEEDS").unwrap_or_else(|_| "1".into());
    let (first, last) = seeds.split_once('-').unwrap_or((&seeds, &seeds));
    let seed = |text: &str| text.parse::<u64>().expect("FEDSYNC_DIFF_SEEDS is a number or a range such as 1-20");
    let (mut tally, mut failures, mut cases) = (BTreeMap::new(), Vec::new(), 0);
    for seed in seed(first)..=seed(last) {
        let (started, batch) = (Instant::now(), Batch::new(seed));
        for (case, (sections, differences)) in batch.cases.iter().zip(batch.run()) {
            cases += 1;
            for predicted in outcome::predictions(&sections) {
                *tally.entry(format!("{} {}", predicted.action(), predicted.refusal())).or_insert(0) += 1;
            }
            if !differences.is_empty() {
                let (namespace, edits, differences) = (&case.namespace, &case.edits, differences.join("\n  "));
                eprintln!("--- seed {seed}, {namespace}\n{}\ndiff printed: {sections}\n", case.story());
                failures.push(format!("seed {seed}, {namespace}, {edits:?}:\n  {differences}"));
            }
        }
        eprintln!("seed {seed} took {:.0?}; {} of {cases} cases differ so far", started.elapsed(), failures.len());
    }
    eprintln!("{cases} cases; predicted: {tally:#?}");
    assert!(failures.is_empty(), "{} of {cases} cases differ:\n{}", failures.len(), failures.join("\n"));
    for seen in ["create ", "change ", "adopt ", "delete ", "orphan ", "create NotOwned", "delete DeletesHeld"] {
        assert!(tally.contains_key(seen), "no case led to {seen:?}");
    }
}

struct Batch {
    s: Scenario,
    cases: Vec<Case>,
}

impl Batch {
    fn new(seed: u64) -> Self {
        let s = Scenario::new(&["a", PAUSED]);
        s.add_member(HUB, &s.host.cluster);
        for member in ["a", HUB] {
            s.configure_member(member, json!({"labels": {"tier": "prod"}}));
        }
        let rules = json!([
            {"namespaces": ["*-open"], "clusterSelector": {}, "allowAdopt": true},
            {"namespaces": ["*-shut"], "clusterSelector": {}},
            {"namespaces": ["*-near"], "clusters": ["a"], "allowAdopt": true},
        ]);
        // The limit is the member's, so only these two keep the cases independent of each other.
        let limit = if seed.is_multiple_of(4) { 1000 } else { 0 };
        s.configure(json!({"tenancy": {"rules": rules}, "safety": {"maxDeletes": limit}}));
        let cases = (0..EDITS.len()).map(|index| case::draw(seed, index, &s.id)).collect();
        Self { s, cases }
    }

    /// For each case, what `diff` printed and how the outcome differs from it.
    fn run(&self) -> Vec<(Value, Vec<String>)> {
        let (s, mut daemon) = (&self.s, self.s.start());
        self.each(|_, case| {
            s.members().iter().for_each(|member| drop(member.add_namespace(&case.namespace)));
            case.first.iter().for_each(|manifest| drop(s.host.apply(manifest.clone())));
        });
        self.each(|_, case| self.wait_for_answers(case));
        daemon.stop();
        self.each(|_, case| self.meddle(case));
        daemon.restart();
        s.barrier();
        self.each(|_, case| {
            self.wait_for_answers(case);
            self.wait_for_leftovers(case);
        });
        self.suspend(true);
        s.barrier_on(&["a", HUB]);

        let before = self.each(|_, case| {
            self.set_quota(case);
            self.objects(case)
        });
        let predictions = self.predict();
        let before = self.each(|index, case| self.apply(case, before[index].clone()));
        s.barrier_on(&["a", HUB]);
        let early = self.each(|index, case| {
            outcome::check_waiting(&outcome::predictions(&predictions[index]), &before[index], &self.objects(case))
        });
        self.suspend(false);
        self.each(|_, case| self.resume(case));

        // Agreement counts only if it lasts: what is predicted not to happen may merely be late.
        let started = Instant::now();
        let compare = |index: usize, case: &Case| loop {
            let differences = self.compare(case, &predictions[index], &before[index]);
            if differences.is_empty() || started.elapsed() > PATIENCE {
                break differences;
            }
            std::thread::sleep(Duration::from_millis(250));
        };
        self.each(compare);
        s.barrier();
        let differences = self.each(compare).into_iter().zip(early).map(|(late, early)| [late, early].concat());
        predictions.iter().cloned().zip(differences).collect()
    }

    /// Does `work` for every case, a few at a time.
    fn each<T: Send>(&self, work: impl Fn(usize, &Case) -> T + Sync) -> Vec<T> {
        let cases: Vec<_> = self.cases.iter().enumerate().collect();
        std::thread::scope(|scope| {
            let run =
                |chunk: &[(usize, &Case)]| chunk.iter().map(|(index, case)| work(*index, case)).collect::<Vec<_>>();
            let threads: Vec<_> =
                cases.chunks(cases.len().div_ceil(THREADS)).map(|chunk| scope.spawn(move || run(chunk))).collect();
            threads.into_iter().flat_map(|thread| thread.join().expect("the case could be carried out")).collect()
        })
    }

    fn meddle(&self, case: &Case) {
        let host = self.s.host.within(&case.namespace);
        for source in &case.lost {
            host.force_delete(text(&source["kind"]), text(&source["metadata"]["name"]));
        }
        case.second.iter().for_each(|manifest| drop(host.apply(manifest.clone())));
        for (member, step) in &case.steps {
            let member = self.s.member(member).within(&case.namespace);
            let (Step::Apply(object) | Step::Patch(object, _) | Step::Terminate(object)) = step;
            let (kind, name) = (text(&object["kind"]), text(&object["metadata"]["name"]));
            match step {
                Step::Apply(object) => drop(member.apply(object.clone())),
                _ if member.find(kind, name).is_none_or(|live| outcome::is_terminating(&live)) => {}
                Step::Patch(_, patch) => drop(member.patch(kind, name, patch.clone())),
                Step::Terminate(_) => {
                    member.patch(kind, name, json!({"metadata": {"finalizers": [FINALIZER]}}));
                    member.delete(kind, name);
                }
            }
        }
    }

    fn wait_for_answers(&self, case: &Case) {
        wait_for(&format!("the sources of {} to be answered", case.namespace), || {
            let is_answered = |source: &Value| {
                let (status, ready) = (&source["status"], condition(source, "Synced"));
                status["observedGeneration"] == source["metadata"]["generation"]
                    && ready["reason"] != "TemplateMissing"
                    && items(&status["clusters"]).iter().all(|entry| entry["state"] != "Pending")
            };
            self.sources(case).iter().find(|source| !is_answered(source)).map_or(Ok(()), |it| Err(it.to_string()))
        });
    }

    fn wait_for_leftovers(&self, case: &Case) {
        wait_for(&format!("the leftovers of {} to be judged", case.namespace), || {
            let listed = &self.held(case, &self.sources(case)) | &self.listed(case, "strays");
            let is_open = |(place, object): &(Place, Value)| {
                case.leftovers.contains(&place.2)
                    && outcome::owner(object).is_some()
                    && !outcome::is_terminating(object)
                    && !listed.contains(place)
            };
            self.objects(case).into_iter().find(is_open).map_or(Ok(()), |(place, _)| Err(format!("{place:?}")))
        });
    }

    fn suspend(&self, suspended: bool) {
        let value = json!(suspended.then_some("true"));
        self.s.host.annotate("MemberCluster", PAUSED, "fedsync.io/suspend", value);
        self.s.host.wait("MemberCluster", PAUSED, |member| (member["status"]["suspended"] == true) == suspended);
    }

    fn resume(&self, case: &Case) {
        for source in case.files.iter().filter(|source| source["spec"]["suspend"] == true) {
            self.s.host.apply(merged(source.clone(), json!({"spec": {"suspend": null}})));
        }
    }

    fn set_quota(&self, case: &Case) {
        if let Some(room) = case.room {
            let member = self.s.member("a").within(&case.namespace);
            member.quota("tight", json!({"configmaps": (member.list("ConfigMap").len() + room).to_string()}));
        }
    }

    /// The sections that one `diff` of all the files prints, by case.
    fn predict(&self) -> Vec<Value> {
        let files: Vec<&Value> = self.cases.iter().flat_map(|case| &case.files).collect();
        let list = json!({"apiVersion": "v1", "kind": "List", "items": files});
        self.s.write_file("edits.json", list.to_string().as_bytes());
        let output = self.s.cli(&["diff", "-f", "edits.json", "--config", "config.yaml", "-o", "json"]);
        let sections: Vec<Value> = serde_json::from_str(&output.stdout).unwrap_or_else(|_| panic!("{}", output.stderr));
        let of =
            |case: &Case| sections.iter().filter(|it| text(&it["source"]).contains(&case.namespace)).cloned().collect();
        self.cases.iter().map(of).collect()
    }

    /// Returns `before` with what the files themselves change in it.
    fn apply(&self, case: &Case, mut before: Objects) -> Objects {
        assert_eq!(self.objects(case), before, "something was written while diff ran");
        for (index, manifest) in case.files.iter().enumerate() {
            let applied = self.s.host.apply(manifest.clone());
            let (kind, name) = (text(&applied["kind"]), text(&applied["metadata"]["name"]));
            if kind == "ConfigMap" {
                // A template is also an object of the member that is the host.
                before.insert((HUB.into(), kind.into(), name.into()), applied.clone());
            } else if index + 1 < case.files.len() {
                // Until the daemon has seen a source, it cannot know that it waits for another's object.
                let is_seen = |it: &Value| it["status"]["observedGeneration"] == applied["metadata"]["generation"];
                self.s.host.within(&case.namespace).wait(kind, name, is_seen);
            }
        }
        before
    }

    fn compare(&self, case: &Case, sections: &Value, before: &Objects) -> Vec<String> {
        let (predicted, sources) = (outcome::predictions(sections), self.sources(case));
        let held = self.held(case, &sources);
        let after = self.objects(case);
        let mut differences = outcome::check_objects(&predicted, before, &after);
        for source in &sources {
            // A source that is not edited, and takes nothing over, is none of diff's business.
            let is_it =
                |file: &Value| file["kind"] == source["kind"] && file["metadata"]["name"] == source["metadata"]["name"];
            if case.files.iter().any(is_it) || text(&source["metadata"]["name"]).ends_with("web") {
                differences.extend(outcome::check_status(&predicted, source, &MEMBERS, &after));
            }
        }
        differences.extend(outcome::check_holds(&predicted, &held));
        differences
    }

    fn sources(&self, case: &Case) -> Vec<Value> {
        let is_source = |manifest: &&Value| !["ConfigMap", "FederatedDefinition"].contains(&text(&manifest["kind"]));
        let manifests = case.first.iter().chain(&case.files).filter(is_source);
        let names: BTreeSet<_> = manifests.map(|it| (text(&it["kind"]), text(&it["metadata"]["name"]))).collect();
        let host = self.s.host.within(&case.namespace);
        names.into_iter().filter_map(|(kind, name)| host.find(kind, name)).collect()
    }

    /// What waits for an approval, on a member or on one of `sources`.
    fn held(&self, case: &Case, sources: &[Value]) -> BTreeSet<Place> {
        let copies = sources.iter().flat_map(|source| items(&source["status"]["heldDeletes"]["objects"]));
        let by_sources = copies.map(|copy| place(text(&copy["member"]), text(&copy["object"])));
        by_sources.chain(self.listed(case, "heldDeletes")).collect()
    }

    /// The case's copies in the `heldDeletes` or `strays` of the members.
    fn listed(&self, case: &Case, set: &str) -> BTreeSet<Place> {
        let mut listed = BTreeSet::new();
        for member in self.s.host.list("MemberCluster") {
            let objects = items(&member["status"][set]["objects"]).iter().map(|copy| text(&copy["object"]));
            let own = objects.filter(|object| object.contains(&format!("/{}/", case.namespace)));
            listed.extend(own.map(|object| place(text(&member["metadata"]["name"]), object)));
        }
        listed
    }

    /// It also plays the controller that lets a claim go once no pod uses it.
    fn objects(&self, case: &Case) -> Objects {
        let mut objects = Objects::new();
        for link in self.s.members() {
            let member = link.within(&case.namespace);
            for (kind, object) in KINDS.iter().flat_map(|kind| member.list(kind).into_iter().map(move |it| (*kind, it)))
            {
                let (metadata, name) = (&object["metadata"], text(&object["metadata"]["name"]).to_owned());
                if outcome::is_terminating(&object) && metadata["finalizers"] == json!(["kubernetes.io/pvc-protection"])
                {
                    let release = json!({"metadata": {"uid": metadata["uid"], "finalizers": null}});
                    member.request("PATCH", &member.path(kind, &name), Some(&release));
                } else {
                    objects.insert((link.name.clone(), kind.into(), name), object);
                }
            }
        }
        objects
    }
}
