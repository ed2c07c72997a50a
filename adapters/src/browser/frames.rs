//! The documents of a tab, each with MELRA's script in a world that the page cannot see.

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
    error::{Error, Result},
    events::Tab,
    link::Link,
};

const SCRIPT: &str = include_str!("page.js");
const MOST_FRAMES: usize = 20;
/// A frame that is stuck, as an advertisement may be, must not hold up its page for long.
const FRAME_PATIENCE: Duration = Duration::from_secs(3);

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Document {
    id: FrameId,
    parent_id: Option<FrameId>,
    /// Changes whenever the frame gets a new document.
    pub(super) loader_id: String,
    url: String,
    url_fragment: Option<String>,
    /// Set on the browser's own error page.
    pub(super) unreachable_url: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Tree {
    frame: Document,
    #[serde(default)]
    child_frames: Vec<Tree>,
}

#[derive(Clone)]
pub(super) struct Frame {
    pub(super) document: Document,
    pub(super) link: Link,
    world: ExecutionContextId,
    /// Dies with the document, so no call can land on the next one.
    script: RemoteObjectId,
}

pub(super) struct Frames {
    pub(super) main: Frame,
    pub(super) inner: Vec<Frame>,
    /// Whether any frame did not answer.
    pub(super) is_partial: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Evaluated {
    #[serde(alias = "object")]
    result: Remote,
    exception_details: Option<serde::de::IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Remote {
    value: Option<String>,
    object_id: Option<RemoteObjectId>,
    description: Option<String>,
}

impl Evaluated {
    fn remote(self) -> Result<Remote> {
        let thrown = self.result.description.as_deref().and_then(|text| text.lines().next()).unwrap_or_default();
        match self.exception_details {
            Some(_) if thrown.contains("is not a valid selector") => Err(Error::SelectorInvalid),
            Some(_) => Err(Error::Script(thrown.into())),
            None => Ok(self.result),
        }
    }

    fn object(self) -> Result<RemoteObjectId> {
        self.remote()?.object_id.ok_or(Error::PageChanged)
    }
}

impl Document {
    pub(super) async fn main(page: &Link) -> Result<Self> {
        Ok(tree(page).await?.frame)
    }

    pub(super) fn url(&self) -> String {
        let shown = || format!("{}{}", self.url, self.url_fragment.as_deref().unwrap_or_default());
        let mut url = self.unreachable_url.clone().unwrap_or_else(shown);
        url.truncate(url.floor_char_boundary(8192));
        url
    }
}

async fn tree(link: &Link) -> Result<Tree> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Answer {
        frame_tree: Tree,
    }
    Ok(link.call_for::<Answer>(GetFrameTreeParams::default()).await?.frame_tree)
}

impl Tree {
    fn flatten(self, link: &Link, into: &mut Vec<(Link, Document)>) {
        into.push((link.clone(), self.frame));
        self.child_frames.into_iter().for_each(|child| child.flatten(link, into));
    }
}

impl Frames {
    pub(super) async fn of(browser: &Link, tab: &Tab) -> Result<Self> {
        if tab.has_crashed {
            return Err(Error::Crashed);
        }
        let page = browser.to(&tab.session);
        let Tree { frame, child_frames } = tree(&page).await?;
        let local = page.within(FRAME_PATIENCE);
        let mut documents = Vec::new();
        child_frames.into_iter().for_each(|child| child.flatten(&local, &mut documents));
        let remote: Vec<_> = tab.remote_frames.iter().take(MOST_FRAMES).map(|session| local.to(session)).collect();
        let mut is_partial = false;
        for (link, tree) in remote.iter().zip(join_all(remote.iter().map(tree)).await) {
            is_partial |= matches!(tree, Err(Error::CallTimeout(_)));
            tree.into_iter().for_each(|tree| tree.flatten(link, &mut documents));
        }
        // The browser's own error page is no part of the site.
        documents.retain(|(_, document)| document.unreachable_url.is_none());
        documents.truncate(MOST_FRAMES - 1);
        let inner = join_all(documents.into_iter().map(|(link, document)| Frame::enter(link, document)));
        let (main, inner) = tokio::join!(Frame::enter(page, frame), inner);
        is_partial |= inner.iter().any(|frame| matches!(frame, Err(Error::CallTimeout(_))));
        Ok(Self { main: main?, inner: inner.into_iter().flatten().collect(), is_partial })
    }

    pub(super) fn all(&self) -> impl Iterator<Item = &Frame> {
        [&self.main].into_iter().chain(&self.inner)
    }

    pub(super) fn parent_of(&self, frame: &Frame) -> Option<&Frame> {
        self.all().find(|parent| frame.document.parent_id.as_ref() == Some(&parent.document.id))
    }

    /// The main frame's answer, which must come, and then those of the others that give one.
    pub(super) async fn ask<T: DeserializeOwned>(
        &self,
        function: &str,
        argument: impl Serialize,
    ) -> Result<Vec<(&Frame, T)>> {
        let answers = join_all(self.all().map(|frame| frame.ask::<T>(function, &argument)).collect::<Vec<_>>()).await;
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
    async fn enter(link: Link, document: Document) -> Result<Self> {
        let world = CreateIsolatedWorldParams {
            world_name: Some("melra".into()),
            ..CreateIsolatedWorldParams::new(document.id.clone())
        };
        let world = link.call(world).await?.execution_context_id;
        let install = EvaluateParams { context_id: Some(world), ..EvaluateParams::new(SCRIPT) };
        let script = link.call_for::<Evaluated>(install).await?.object()?;
        Ok(Self { document, link, world, script })
    }

    pub(super) fn is_main(&self) -> bool {
        self.document.parent_id.is_none()
    }

    /// Calls a function of page.js. The argument travels as data, and never as source.
    pub(super) async fn ask<T: DeserializeOwned>(&self, function: &str, argument: impl Serialize) -> Result<T> {
        self.ask_about(function, argument, None).await
    }

    /// The same, with the element that holds `child` as a second argument.
    pub(super) async fn ask_owner<T: DeserializeOwned>(
        &self,
        child: &Frame,
        function: &str,
        argument: impl Serialize,
    ) -> Result<T> {
        let owner = self.link.call(GetFrameOwnerParams::new(child.document.id.clone())).await?.backend_node_id;
        let node = ResolveNodeParams {
            backend_node_id: Some(owner),
            execution_context_id: Some(self.world),
            ..Default::default()
        };
        let owner = self.link.call_for::<Evaluated>(node).await?.object()?;
        self.ask_about(function, argument, Some(owner)).await
    }

    /// The element that `find` chose.
    pub(super) async fn chosen(&self) -> Result<RemoteObjectId> {
        self.run("function () { return this.chosen() }", Vec::new()).await?.object()
    }

    async fn ask_about<T: DeserializeOwned>(
        &self,
        function: &str,
        argument: impl Serialize,
        element: Option<RemoteObjectId>,
    ) -> Result<T> {
        let call = serde_json::to_value((function, argument)).ok();
        let mut arguments = vec![CallArgument { value: call, ..Default::default() }];
        arguments.extend(element.map(|element| CallArgument { object_id: Some(element), ..Default::default() }));
        let answer = self.run("function (call, element) { return this.answer(call, element) }", arguments).await?;
        serde_json::from_str(&answer.remote()?.value.unwrap_or_default())
            .map_err(|error| Error::Script(error.to_string()))
    }

    async fn run(&self, source: &str, arguments: Vec<CallArgument>) -> Result<Evaluated> {
        let object_id = Some(self.script.clone());
        let arguments = Some(arguments);
        self.link.call_for(CallFunctionOnParams { object_id, arguments, ..CallFunctionOnParams::new(source) }).await
    }
}
