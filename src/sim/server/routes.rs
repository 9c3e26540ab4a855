//! Answers one request: probes, discovery, reviews, reads and writes.

use std::collections::BTreeMap;

use http::Method;
use serde_json::{Value, json};

use super::{
    admission::admit,
    fields,
    http::{Request, Response},
    object::{Key, Kind},
    store::Store,
    watch::Filter,
};

/// `denies` says whether RBAC refuses a verb on a resource.
pub fn serve(store: &mut Store, request: &Request, denies: impl Fn(&str, &str) -> bool) -> Response {
    let segments: Vec<&str> = request.uri.path().split('/').skip(1).collect();
    let (group, version, rest) = match segments[..] {
        ["readyz"] => return Response::Whole(200, "ok".into()),
        ["version"] => return Response::Whole(200, r#"{"major":"1","minor":"34","gitVersion":"v1.34.3"}"#.into()),
        ["api"] => return Response::ok(json!({"kind": "APIVersions", "versions": ["v1"]})),
        ["apis"] => {
            let groups: Vec<_> = groups(store).into_values().collect();
            return Response::ok(json!({"kind": "APIGroupList", "apiVersion": "v1", "groups": groups}));
        }
        ["apis", group] => return groups(store).remove(group).map_or_else(not_served, Response::ok),
        ["apis", "authorization.k8s.io", _, _] => return review(request.json(), denies),
        ["api", version, ref rest @ ..] => ("", version, rest),
        ["apis", group, version, ref rest @ ..] => (group, version, rest),
        _ => return not_served(),
    };
    let mut kinds = store.kinds.iter().filter(|kind| kind.group == group && kind.version == version);
    let (namespace, plural, name, subresource) = match *rest {
        [] => return resources(kinds.collect()),
        ["namespaces", namespace, plural, ref rest @ ..] => (namespace, plural, rest.first(), rest.get(1)),
        [plural, ref rest @ ..] => ("", plural, rest.first(), rest.get(1)),
    };
    let Some(kind) = kinds.find(|kind| kind.plural == plural).cloned() else { return not_served() };
    let verb = match (request.method.as_str(), name) {
        ("GET", Some(_)) => "get",
        ("GET", None) if request.param("watch").is_some() => "watch",
        ("GET", None) => "list",
        ("POST", None) => "create",
        ("PATCH", Some(_)) => "patch",
        ("DELETE", Some(_)) => "delete",
        _ => panic!("the model does not serve {} {}", request.method, request.uri),
    };
    if denies(verb, plural) {
        let scope = match namespace {
            "" => "at the cluster scope".into(),
            _ => format!("in the namespace {namespace:?}"),
        };
        let words = format!("is forbidden: User \"fedsync\" cannot {verb} resource {plural:?} in API group {group:?}");
        return Response::about(&kind, name.unwrap_or(&""), 403, "Forbidden", &format!("{words} {scope}"));
    }
    let key = Key::new(kind.name.clone(), namespace.to_owned(), name.map_or(String::new(), |name| name.to_string()));
    let mut call = Call { store, request, kind, key };
    let result = match verb {
        "get" => call.get(),
        "list" | "watch" => Ok(call.list(verb == "watch")),
        "create" => call.create(),
        "patch" => call.patch(subresource.is_some()),
        _ => call.delete(),
    };
    result.unwrap_or_else(|refusal| refusal)
}

fn not_served() -> Response {
    Response::Whole(404, "404 page not found\n".into())
}

fn groups(store: &Store) -> BTreeMap<&str, Value> {
    let describe = |kind: &Kind| {
        let version = json!({"groupVersion": kind.api_version(), "version": kind.version});
        json!({"kind": "APIGroup", "name": kind.group, "versions": [version], "preferredVersion": version})
    };
    store.kinds.iter().filter(|kind| !kind.group.is_empty()).map(|kind| (&*kind.group, describe(kind))).collect()
}

fn resources(kinds: Vec<&Kind>) -> Response {
    let Some(first) = kinds.first() else { return not_served() };
    let verbs = ["create", "delete", "get", "list", "patch", "update", "watch"];
    let describe =
        |kind: &&Kind| json!({"name": kind.plural, "kind": kind.name, "namespaced": kind.namespaced, "verbs": verbs});
    let resources: Vec<_> = kinds.iter().map(describe).collect();
    Response::ok(json!({"kind": "APIResourceList", "groupVersion": first.api_version(), "resources": resources}))
}

fn review(mut review: Value, denies: impl Fn(&str, &str) -> bool) -> Response {
    let asked = |field: &str| review["spec"]["resourceAttributes"][field].as_str().unwrap_or_default();
    review["status"] = json!({"allowed": !denies(asked("verb"), asked("resource"))});
    Response::ok(review)
}

/// A request about the objects of one kind.
struct Call<'a> {
    store: &'a mut Store,
    request: &'a Request,
    kind: Kind,
    key: Key,
}

impl Call<'_> {
    fn get(&self) -> Result<Response, Response> {
        let object = self.store.get(&self.key).ok_or_else(|| Response::not_found(&self.kind, &self.key.name))?;
        Ok(Response::Whole(200, object.text(self.request.metadata_only).into_owned()))
    }

    fn list(&mut self, watch: bool) -> Response {
        let Self { store, request, kind, key } = self;
        let filter = Filter {
            kind: key.kind.to_string(),
            namespace: key.namespace.to_string(),
            name: request.param("fieldSelector").map(|selector| selector.replace("metadata.name=", "")),
            labels: request.param("labelSelector").unwrap_or_default(),
            metadata_only: request.metadata_only,
        };
        if watch {
            let since = request.param("resourceVersion").and_then(|version| version.parse().ok());
            return Response::Watch(store.watch(filter, since.expect("a watch follows a list")));
        }
        let found = store.objects().filter(|(key, object)| filter.matches(key, object));
        let items: Vec<_> = found.map(|(_, object)| object.text(filter.metadata_only)).collect();
        let head = format!(r#""kind":"{}List","apiVersion":"{}""#, kind.name, kind.api_version());
        let (version, items) = (store.version(), items.join(","));
        Response::Whole(200, format!(r#"{{{head},"metadata":{{"resourceVersion":"{version}"}},"items":[{items}]}}"#))
    }

    fn create(&mut self) -> Result<Response, Response> {
        if self.kind.name == "Event" {
            return Ok(Response::Whole(201, String::from_utf8_lossy(&self.request.body).into_owned()));
        }
        let mut body = self.request.json();
        self.key.name = body["metadata"]["name"].as_str().expect("it has a name").to_owned().into();
        if self.store.get(&self.key).is_some() {
            return Err(Response::about(&self.kind, &self.key.name, 409, "AlreadyExists", "already exists"));
        }
        self.store.record_update(&Value::Null, &mut body, &self.manager());
        self.write(body)
    }

    fn patch(&mut self, of_status: bool) -> Result<Response, Response> {
        let (live, patch) = (self.store.get(&self.key).cloned(), self.request.json());
        if self.request.content_type.contains("apply-patch") {
            let live = live.as_ref().map_or(&Value::Null, |live| &live.json);
            return self.write(fields::apply(live, &patch, &self.manager()));
        }
        let live = live.ok_or_else(|| Response::not_found(&self.kind, &self.key.name))?;
        let mut next = live.json.clone();
        if self.request.content_type.contains("merge-patch") {
            json_patch::merge(&mut next, &patch);
        } else {
            let operations: json_patch::Patch = serde_json::from_value(patch).expect("it is a JSON Patch");
            let rejected = "the server rejected our request due to an error in our request";
            json_patch::patch(&mut next, &operations)
                .map_err(|_| Response::failure(422, "Invalid", rejected, json!({})))?;
        }
        if of_status {
            let mut kept = live.json.clone();
            kept["status"] = next["status"].take();
            kept["metadata"]["resourceVersion"] = next["metadata"]["resourceVersion"].take();
            return self.write(kept);
        }
        if let Some(status) = live.json.get("status").filter(|_| self.kind.name != "MemberInventory") {
            next["status"] = status.clone();
        }
        self.store.record_update(&live.json, &mut next, &self.manager());
        self.write(next)
    }

    fn delete(&mut self) -> Result<Response, Response> {
        let live = self.store.get(&self.key).ok_or_else(|| Response::not_found(&self.kind, &self.key.name))?;
        let options = self.request.json();
        let fails = |field| options["preconditions"][field].as_str().is_some_and(|given| given != live.meta(field));
        if ["uid", "resourceVersion"].into_iter().any(fails) {
            return Err(Response::conflict(&self.kind, &self.key.name, "Precondition failed"));
        }
        let details = json!({"name": self.key.name, "kind": self.kind.plural, "uid": live.uid()});
        Ok(match self.store.delete(&self.key) {
            Some(lingering) => Response::Whole(200, lingering.text(false).into_owned()),
            None => {
                Response::ok(json!({"kind": "Status", "apiVersion": "v1", "status": "Success", "details": details}))
            }
        })
    }

    fn write(&mut self, next: Value) -> Result<Response, Response> {
        admit(self.store, &self.kind, &self.key, &next)?;
        if self.request.param("dryRun").is_some() {
            return Ok(Response::ok(next));
        }
        let created = self.store.get(&self.key).is_none() || self.request.method == Method::POST;
        let stored = self.store.put(&self.key, next);
        Ok(Response::Whole(if created { 201 } else { 200 }, stored.text(self.request.metadata_only).into_owned()))
    }

    fn manager(&self) -> String {
        self.request.param("fieldManager").expect("a write names its manager")
    }
}
