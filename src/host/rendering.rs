//! One rendering of a source's charts, which the coordinator has made on another thread.

use std::sync::{
    Arc, Mutex, Weak,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use crate::{
    content::{Printer, Printing},
    model::{Apis, Cluster, Failure, Hash, SourceKey, lock},
    render::Revision,
    runtime::Offload,
};

/// Of the values, and of the APIs.
pub type VariantId = (Hash, Hash);

pub struct ChartRender {
    pub key: SourceKey,
    pub id: VariantId,
    /// The source holds the other end for as long as it waits for this very rendering.
    pub ticket: Weak<()>,
    pub revision: Arc<Revision>,
    /// One of the members that it is for.
    pub cluster: Arc<Cluster>,
    pub apis: Arc<Apis>,
    pub printer: Arc<SharedPrinter>,
}

pub struct RenderedCharts {
    pub key: SourceKey,
    pub id: VariantId,
    pub ticket: Weak<()>,
    /// `None` if nobody waited for it any more.
    pub result: Option<Result<Revision, Failure>>,
    /// Whether each chart that helm had to render has succeeded.
    pub outcomes: Vec<bool>,
}

/// A rendering holds it while helm runs, so the coordinator never waits for it.
#[derive(Default)]
pub struct SharedPrinter {
    printer: Mutex<Printer>,
    forgets_failures: AtomicBool,
}

impl SharedPrinter {
    pub fn forget_failures(&self) {
        self.forgets_failures.store(true, Relaxed);
    }

    pub fn drop_unused(&self) {
        self.printer.try_lock().iter_mut().for_each(|printer| printer.drop_unused());
    }
}

impl ChartRender {
    pub async fn run(self, offload: &Offload, printing: Printing) -> RenderedCharts {
        offload.run_program(&self.key.clone(), move || self.make(&printing)).await
    }

    pub fn make(self, printing: &Printing) -> RenderedCharts {
        let Self { key, id, ticket, revision, cluster, apis, printer: shared } = self;
        let (mut printer, is_wanted) = (lock(&shared.printer), || ticket.strong_count() > 0);
        if shared.forgets_failures.swap(false, Relaxed) {
            printer.forget_failures();
        }
        let result = is_wanted().then(|| printer.revision(printing, &revision, (&cluster, Some(&apis)), &is_wanted));
        RenderedCharts { key, id, ticket, result, outcomes: std::mem::take(&mut printer.outcomes) }
    }
}
