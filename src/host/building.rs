//! The work that the coordinator has done on other threads: building a costly revision, and compiling a definition.

use std::sync::{Arc, Weak};

use crate::{
    content,
    model::{Failure, Hash, SourceKey},
    render::Revision,
    runtime::{Budget, Offload},
    source::{self, Compiled, Cost, DefinitionInput, Gathered, Templated},
};

/// About how many times its compressed size an archive takes while it is read.
const UNPACKING: usize = 20;

pub struct Build {
    pub key: SourceKey,
    /// The source holds the other end for as long as it waits for this very build.
    pub ticket: Weak<()>,
    pub generation: i64,
    pub spec: Arc<Templated>,
    pub gathered: Arc<Gathered>,
    pub cost: Cost,
}

pub struct Compile {
    pub definition: Arc<str>,
    /// Of the inputs.
    pub id: Hash,
    /// The definition, and all that its result depends on.
    pub inputs: Vec<CompileInput>,
}

pub struct CompileInput {
    pub name: Arc<str>,
    pub spec: Arc<[u8]>,
    pub served_crd: String,
    pub refused: bool,
    /// The memory that compiling it takes.
    pub peak: usize,
}

pub type CompileResult = Result<Arc<Compiled>, Failure>;

impl Build {
    /// `None` if nobody waits for it any more.
    pub fn revision(&self, budget: &Budget) -> Option<Result<Revision, Failure>> {
        let build = || content::revision(&self.spec, (&self.key, self.generation), &self.gathered, budget);
        (self.ticket.strong_count() > 0).then(build)
    }

    pub async fn run(self, offload: &Offload) -> Option<Result<Revision, Failure>> {
        let (key, _turn) = (self.key.clone(), offload.turn(&self.key).await);
        let (budget, peak) = (offload.budget().clone(), self.cost.peak + UNPACKING * self.gathered.archive_bytes());
        offload.run(key.namespace(), peak, move || self.revision(&budget)).await
    }
}

impl Compile {
    pub fn result(&self) -> Option<CompileResult> {
        let inputs = self.inputs.iter().map(|input| {
            let CompileInput { name, spec, served_crd, refused, .. } = input;
            DefinitionInput { name, spec, served_crd, refused: *refused }
        });
        source::compile(&inputs.collect::<Vec<_>>()).remove(&*self.definition)
    }

    pub async fn run(self, offload: &Offload) -> Option<CompileResult> {
        // No namespace has this name, so definitions take their turns apart from all sources.
        offload.run("/definitions", self.inputs.iter().map(|input| input.peak).sum(), move || self.result()).await
    }
}
