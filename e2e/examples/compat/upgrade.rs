//! The story of one upgrade, from the release's first write to the deletion of the last source.

use std::time::Duration;

use fedsync_e2e::*;

use crate::{
    cli,
    fleet::{AP, CRD, Crds, Fleet},
    metrics::{self, Served},
    report::Report,
    rest::{self, Allowed},
    schema, states,
    version::Version,
};

pub fn run(old: &Version, new: &Version, crds: Crds, report: &mut Report) {
    println!("An upgrade that applies the new CRDs {}", if crds == Crds::Old { "last" } else { "soon" });
    let fleet = &Fleet::install(old);
    let daemon = &mut fleet.start_pod(old);
    states::store(fleet, old, daemon);
    let generated =
        || fleet.s.host.list(CRD).into_iter().filter(|crd| crd["spec"]["group"] != "fedsync.io").collect::<Vec<_>>();
    let released_crds = generated();

    let restart = |version| move |daemon: &mut Daemon| fleet.replace_pod(daemon, version);
    let apply_crds = |_: &mut Daemon| fleet.apply_crds(new);
    let (mut served_before, mut served_after) = (Served::default(), Served::default());

    // What the release does not pass itself cannot be asked of its successor.
    rest::check(fleet, daemon, ("a restart of the release", Allowed::Nothing), restart(old), report);
    served_before.add(old, daemon);
    // The suspended member answers last, which must cost no source a second write.
    let slow = fleet.s.member(AP).proxy.delay(|_| true, Duration::from_millis(200));
    rest::check(fleet, daemon, ("the upgrade", Allowed::Upgrade), restart(new), report);
    slow.release();
    served_after.add(old, daemon);
    schema::compare_crds(&released_crds, &generated(), report);
    rest::check(fleet, daemon, ("a restart under the old CRDs", Allowed::Nothing), restart(new), report);
    if crds == Crds::New {
        rest::check(fleet, daemon, ("applying the new CRDs", Allowed::Nothing), apply_crds, report);
        rest::check(fleet, daemon, ("a restart under the new CRDs", Allowed::Nothing), restart(new), report);
        cli::compare_on_fleet(old, new, fleet, report);
    }

    states::finish(fleet, old, new, daemon, report);
    served_after.add(old, daemon);
    metrics::compare(old, &served_before, &served_after, report);

    // By now the new version has written most statuses itself.
    rest::check(fleet, daemon, ("a restart after that", Allowed::Nothing), restart(new), report);
    if crds == Crds::Old {
        rest::check(fleet, daemon, ("applying the new CRDs", Allowed::Nothing), apply_crds, report);
    }
    states::approve_slips(fleet, new, crds);
    states::delete_all(fleet, report);
}
