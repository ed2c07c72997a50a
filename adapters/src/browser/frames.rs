//! The frames of a tab, and calls to page.js in them.
//!
//! page.js runs in an isolated world: it shares the page's DOM, but the page's own scripts can neither see nor alter
//! it.

use std::time::Duration;

use chromiumoxide::cdp::{
    browser_protocol::{
        dom::{GetFrameOwnerParams, ResolveNodeParams},
        page::{CreateIsolatedWorldParams, FrameId, GetFrameTreeParams},
    },
    js_protocol::runtime::{CallArgument, CallFunctionOnParams, EvaluateParams, ExecutionContextId, RemoteObjectId},
};
use futures::future::join_all;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{
    devtools::DevToolsClient,
    error::{Error, Result},
    state::Tab,
};

const PAGE_SCRIPT: &str = include_str!("page.js");
/// The most frames of one tab that are read or searched, counting the main frame.
const MAX_FRAMES: usize = 20;
/// How long an inner frame has to answer. One that is stuck, as an advertisement may be, must not hold up its page.
const INNER_FRAME_TIMEOUT: Duration = Duration::from_secs(3);
const MAX_URL_BYTES: usize = 8192;

/// What the browser says of the document that one frame shows.
#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Document {
    id: FrameId,
    parent_id: Option<FrameId>,
    /// An id that changes whenever the frame gets a new document.
    pub(super) loader_id: String,
    url: String,
    url_fragment: Option<String>,
    /// The URL that failed to load, if the frame shows the browser's own error page.
    pub(super) unreachable_url: Option<String>,
}

/// A frame with the frames inside it that run in the same process.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct FrameTree {
    frame: Document,
    #[serde(default)]
    child_frames: Vec<FrameTree>,
}

/// One frame, with page.js installed in its present document.
#[derive(Clone)]
pub(super) struct Frame {
    pub(super) document: Document,
    pub(super) client: DevToolsClient,
    /// The isolated world that page.js runs in.
    world: ExecutionContextId,
    /// The object that page.js exports. It dies with the document, so no call can land on the frame's next document.
    script: RemoteObjectId,
}

/// The frames of one tab at one moment.
pub(super) struct Frames {
    pub(super) main: Frame,
    pub(super) inner: Vec<Frame>,
    /// Whether a frame is missing from `inner` because it did not answer.
    pub(super) has_unresponsive_frame: bool,
}

/// The browser's answer to a call that evaluates JavaScript or resolves a DOM node.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Evaluation {
    #[serde(alias = "object")]
    result: RemoteObject,
    exception_details: Option<serde::de::IgnoredAny>,
}

/// A JavaScript value: a string by its content, or an object by its id.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct RemoteObject {
    value: Option<String>,
    object_id: Option<RemoteObjectId>,
    description: Option<String>,
}

impl Evaluation {
    /// Returns the value, or an error with the first line of the exception that was thrown.
    fn into_result(self) -> Result<RemoteObject> {
        let thrown = self.result.description.as_deref().and_then(|text| text.lines().next()).unwrap_or_default();
        match self.exception_details {
            // The protocol has no code for a bad selector, so the browser's message is all there is to go by.
            Some(_) if thrown.contains("is not a valid selector") => Err(Error::SelectorInvalid),
            Some(_) => Err(Error::ScriptFailed(thrown.into())),
            None => Ok(self.result),
        }
    }

    fn into_object_id(self) -> Result<RemoteObjectId> {
        self.into_result()?.object_id.ok_or(Error::PageChanged)
    }
}

impl Document {
    /// Asks a page for the document of its main frame.
    pub(super) async fn fetch_main(page: &DevToolsClient) -> Result<Self> {
        Ok(fetch_frame_tree(page).await?.frame)
    }

    /// Returns the document's URL with its fragment. For the browser's error page, it returns the URL that failed to
    /// load.
    pub(super) fn url(&self) -> String {
        let shown = || format!("{}{}", self.url, self.url_fragment.as_deref().unwrap_or_default());
        let mut url = self.unreachable_url.clone().unwrap_or_else(shown);
        url.truncate(url.floor_char_boundary(MAX_URL_BYTES));
        url
    }
}

async fn fetch_frame_tree(client: &DevToolsClient) -> Result<FrameTree> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Answer {
        frame_tree: FrameTree,
    }
    Ok(client.call_as::<Answer>(GetFrameTreeParams::default()).await?.frame_tree)
}

impl FrameTree {
    /// Appends the documents of this tree, parents first, each with the client that reaches it.
    fn flatten_into(self, client: &DevToolsClient, documents: &mut Vec<(DevToolsClient, Document)>) {
        documents.push((client.clone(), self.frame));
        for child in self.child_frames {
            child.flatten_into(client, documents);
        }
    }
}

impl Frames {
    /// Finds a tab's frames and installs page.js in each. An inner frame in which that fails is left out.
    pub(super) async fn load(browser: &DevToolsClient, tab: &Tab) -> Result<Self> {
        if tab.has_crashed {
            return Err(Error::PageCrashed);
        }
        let page = browser.for_session(&tab.session);
        let FrameTree { frame: main_document, child_frames } = fetch_frame_tree(&page).await?;

        let inner_client = page.with_timeout(INNER_FRAME_TIMEOUT);
        let mut documents = Vec::new();
        for child in child_frames {
            child.flatten_into(&inner_client, &mut documents);
        }

        // A frame that runs in another process has a tree of its own.
        let remote_sessions = tab.remote_frames.iter().take(MAX_FRAMES);
        let remote_clients: Vec<_> = remote_sessions.map(|session| inner_client.for_session(session)).collect();
        let remote_trees = join_all(remote_clients.iter().map(fetch_frame_tree)).await;
        let mut has_unresponsive_frame = false;
        for (client, tree) in remote_clients.iter().zip(remote_trees) {
            match tree {
                Ok(tree) => tree.flatten_into(client, &mut documents),
                Err(Error::CallTimeout(_)) => has_unresponsive_frame = true,
                Err(_) => {}
            }
        }

        // The browser's own error page is no part of the site.
        documents.retain(|(_, document)| document.unreachable_url.is_none());
        documents.truncate(MAX_FRAMES - 1);

        let inner = join_all(documents.into_iter().map(|(client, document)| Frame::install_script(client, document)));
        let (main, inner) = tokio::join!(Frame::install_script(page, main_document), inner);
        has_unresponsive_frame |= inner.iter().any(|frame| matches!(frame, Err(Error::CallTimeout(_))));
        Ok(Self { main: main?, inner: inner.into_iter().flatten().collect(), has_unresponsive_frame })
    }

    pub(super) fn all(&self) -> impl Iterator<Item = &Frame> {
        [&self.main].into_iter().chain(&self.inner)
    }

    pub(super) fn parent_of(&self, frame: &Frame) -> Option<&Frame> {
        self.all().find(|parent| frame.document.parent_id.as_ref() == Some(&parent.document.id))
    }

    /// Calls a function of page.js in every frame. Returns the main frame's answer, without which the call fails, and
    /// then those of the other frames that gave one.
    pub(super) async fn call_script<T: DeserializeOwned>(
        &self,
        function: &str,
        argument: impl Serialize,
    ) -> Result<Vec<(&Frame, T)>> {
        let calls: Vec<_> = self.all().map(|frame| frame.call_script::<T>(function, &argument)).collect();
        let answers = join_all(calls).await;

        let mut answered = Vec::new();
        for (frame, answer) in self.all().zip(answers) {
            match answer {
                Ok(answer) => answered.push((frame, answer)),
                Err(error) if frame.is_main() => return Err(error),
                Err(_) => {}
            }
        }
        Ok(answered)
    }
}

impl Frame {
    /// Installs page.js in the document. If it is there already, the script returns the object that it made before.
    async fn install_script(client: DevToolsClient, document: Document) -> Result<Self> {
        let world = CreateIsolatedWorldParams {
            world_name: Some("melra".into()),
            ..CreateIsolatedWorldParams::new(document.id.clone())
        };
        let world = client.call(world).await?.execution_context_id;
        let install = EvaluateParams { context_id: Some(world), ..EvaluateParams::new(PAGE_SCRIPT) };
        let script = client.call_as::<Evaluation>(install).await?.into_object_id()?;
        Ok(Self { document, client, world, script })
    }

    pub(super) fn is_main(&self) -> bool {
        self.document.parent_id.is_none()
    }

    /// Calls a function of page.js. The argument travels as data, and never as source.
    pub(super) async fn call_script<T: DeserializeOwned>(&self, function: &str, argument: impl Serialize) -> Result<T> {
        self.call_script_with(function, argument, None).await
    }

    /// Calls a function of page.js, with the `<iframe>` element that holds `child` as its second argument.
    pub(super) async fn call_script_with_owner<T: DeserializeOwned>(
        &self,
        child: &Frame,
        function: &str,
        argument: impl Serialize,
    ) -> Result<T> {
        let owner = self.client.call(GetFrameOwnerParams::new(child.document.id.clone())).await?.backend_node_id;
        let node = ResolveNodeParams {
            backend_node_id: Some(owner),
            execution_context_id: Some(self.world),
            ..Default::default()
        };
        let owner = self.client.call_as::<Evaluation>(node).await?.into_object_id()?;
        self.call_script_with(function, argument, Some(owner)).await
    }

    /// Returns the element that `find` in page.js chose last. This fails if the document has been replaced since.
    pub(super) async fn chosen_element(&self) -> Result<RemoteObjectId> {
        self.call_on_script_object("function () { return this.chosen() }", Vec::new()).await?.into_object_id()
    }

    async fn call_script_with<T: DeserializeOwned>(
        &self,
        function: &str,
        argument: impl Serialize,
        element: Option<RemoteObjectId>,
    ) -> Result<T> {
        let call = serde_json::to_value((function, argument)).ok();
        let mut arguments = vec![CallArgument { value: call, ..Default::default() }];
        if let Some(element) = element {
            arguments.push(CallArgument { object_id: Some(element), ..Default::default() });
        }

        let answer = self
            .call_on_script_object("function (call, element) { return this.answer(call, element) }", arguments)
            .await?;
        let json = answer.into_result()?.value.unwrap_or_default();
        serde_json::from_str(&json).map_err(|error| Error::ScriptFailed(error.to_string()))
    }

    /// Runs the JavaScript function in `source`, with the object that page.js exports as `this`.
    async fn call_on_script_object(&self, source: &str, arguments: Vec<CallArgument>) -> Result<Evaluation> {
        let object_id = Some(self.script.clone());
        let arguments = Some(arguments);
        self.client.call_as(CallFunctionOnParams { object_id, arguments, ..CallFunctionOnParams::new(source) }).await
    }
}
