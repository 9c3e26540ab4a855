//! Every request that the coordinator can ask for, and how each is made.

use std::sync::{Arc, Weak};

use serde_json::Value;

use super::{
    building::{Build, Compile, CompileResult},
    crd::{self, Served},
    history::{Done, HistoryJob},
    rendering::{ChartRender, RenderedCharts},
    template_reads::{KnownTemplates, Read},
    write::Write,
};
use crate::{
    agent::{Dismissed, dismiss},
    content::{self, Helm, Printing},
    model::{Failure, GroupKind, Hash, Meta, Query, Refusal, Resource, SourceKey},
    render::Revision,
    runtime::{Client, Offload, Request},
    source::Fetched,
};

pub enum HostCall {
    Write(Box<Write>),
    /// A core/v1 Event.
    Event(Value),
    HostUid,
    /// Reads the CRD of a kind of source.
    Uninstalling(Resource),
    Serve(crd::CrdJob),
    Discover(TemplateKind),
    Read(Query, Resource, KnownTemplates),
    Build(Build),
    Compile(Compile),
    Fetch(Arc<content::FetchRequest>),
    Render(ChartRender),
    History(HistoryJob),
    /// Tells this member's former agent to let go. The flag is set the first time.
    Dismiss(Arc<str>, Weak<()>, bool),
}

pub enum CallOutcome {
    /// The reply has only metadata.
    Write(Box<Write>, Result<Value, Refusal>),
    Event,
    /// Empty if it may not be read.
    HostUid(Result<String, Refusal>),
    /// Whether the CRD is being deleted, or gone.
    Uninstalling(GroupKind, Result<bool, Refusal>),
    Serve(crd::CrdJob, Served),
    Discover(TemplateKind, Result<Vec<Resource>, Refusal>),
    Read(Query, Read),
    Built(SourceKey, Weak<()>, Option<Result<Revision, Failure>>),
    Compiled(Arc<str>, Hash, Option<CompileResult>),
    Fetched(Arc<content::FetchRequest>, Result<Fetched, Failure>),
    Rendered(Box<RenderedCharts>),
    History(SourceKey, Done),
    Dismissed(Arc<str>, Weak<()>, Result<Dismissed, Refusal>),
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TemplateKind {
    pub kind: GroupKind,
    pub version: Box<str>,
}

impl HostCall {
    pub async fn make(self, client: Client, offload: Offload, helm: Helm) -> CallOutcome {
        let metadata = |path: String| client.json(Request::get(path).metadata_only());
        match self {
            Self::Write(write) => {
                let reply = client.json(write.request()).await;
                CallOutcome::Write(write, reply)
            }
            Self::Event(event) => {
                let path = Resource::new("", "v1", "Event", "events", true).collection(event.namespace());
                if let Err(refusal) = client.send(Request::post(path, &event).metadata_only()).await {
                    tracing::debug!(error = %refusal, "an event was not recorded");
                }
                CallOutcome::Event
            }
            Self::HostUid => {
                let (namespaces, name) = (Resource::namespaces(), "kube-system");
                CallOutcome::HostUid(match metadata(namespaces.object("", name)).await {
                    Err(refusal) if refusal.code() == Some(403) || refusal.is_not_found(&namespaces, name) => {
                        Ok(String::new())
                    }
                    reply => reply.map(|namespace| namespace.uid().to_owned()),
                })
            }
            Self::Uninstalling(resource) => {
                let name = crd::name(&resource);
                let going = match metadata(Resource::crds().object("", &name)).await {
                    Ok(crd) if crd.uid().is_empty() => Err(Refusal::Transport("the reply is not a CRD".into())),
                    Ok(crd) => Ok(crd.is_deleting()),
                    Err(refusal) if crd::is_absent(&refusal, &name) => Ok(true),
                    Err(refusal) => Err(refusal),
                };
                CallOutcome::Uninstalling(resource.kind, going)
            }
            Self::Serve(job) => {
                let served = crd::serve(&client, &job).await;
                CallOutcome::Serve(job, served)
            }
            Self::Discover(kind) => {
                let resources = client.discover(&kind.kind.group).await;
                CallOutcome::Discover(kind, resources)
            }
            Self::Read(query, resource, known) => {
                let read = known.read(&client, &resource, &query, offload.budget()).await;
                CallOutcome::Read(query, read)
            }
            Self::Build(build) => {
                CallOutcome::Built(build.key.clone(), build.ticket.clone(), build.run(&offload).await)
            }
            Self::Compile(job) => CallOutcome::Compiled(job.definition.clone(), job.id, job.run(&offload).await),
            Self::Fetch(request) => {
                CallOutcome::Fetched(request.clone(), Box::pin(content::fetch(&request, &offload)).await)
            }
            Self::Render(render) => {
                CallOutcome::Rendered(render.run(&offload, Printing::new(helm, offload.budget().clone())).await.into())
            }
            Self::Dismiss(member, ticket, is_first) => {
                let answer = Box::pin(dismiss(&client, &member, is_first)).await;
                CallOutcome::Dismissed(member, ticket, answer)
            }
            Self::History(job) => CallOutcome::History(job.source.clone(), Box::pin(job.run(&client, &offload)).await),
        }
    }
}

impl TemplateKind {
    pub fn of(query: &Query) -> Self {
        Self { kind: query.kind.clone(), version: query.version.clone() }
    }
}
