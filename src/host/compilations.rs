//! Has one definition compiled, one job at a time, and keeps the latest results.

use super::{
    agenda::Agenda,
    building::{Compile, CompileResult},
    calls::HostCall,
};
use crate::model::Hash;

#[derive(Default)]
pub struct Compilations {
    /// By the job's id, the last used first. Two are kept: one without the refusals of other definitions, and one with them.
    results: Vec<(Hash, Option<CompileResult>)>,
    is_running: bool,
}

impl Compilations {
    /// The job's result if it is known. Otherwise the job is started, unless another runs.
    pub fn result_of(&mut self, job: Compile, agenda: &mut Agenda) -> Option<Option<CompileResult>> {
        let known = self.results.iter().position(|(id, _)| *id == job.id);
        if known.is_none() && !std::mem::replace(&mut self.is_running, true) {
            agenda.call(HostCall::Compile(job));
        }
        self.results.get_mut(..=known?)?.rotate_right(1);
        self.results.first().map(|(_, result)| result.clone())
    }

    pub fn finish(&mut self, id: Hash, result: Option<CompileResult>) {
        self.is_running = false;
        self.results.truncate(1);
        self.results.insert(0, (id, result));
    }
}
