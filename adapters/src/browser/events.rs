//! What the browser reports by itself: tabs, frames, dialogs, popups and downloads.

use chromiumoxide::cdp::{
    browser_protocol::{
        browser::BrowserContextId,
        dom::BackendNodeId,
        emulation::{SetDeviceMetricsOverrideParams, SetFocusEmulationEnabledParams},
        fetch,
        page::{self, HandleJavaScriptDialogParams, SetInterceptFileChooserDialogParams},
        target::{CloseTargetParams, DetachFromTargetParams, SessionId, SetAutoAttachParams, TargetId},
    },
    js_protocol::runtime::RunIfWaitingForDebuggerParams,
};
use serde::{Deserialize, Serialize};

use super::{
    downloads::Download,
    link::{Detached, Incoming, Link},
};

pub(super) const MOST_TABS: usize = 101;
pub(super) const WIDTH: i64 = 1280;
const HEIGHT: i64 = 720;
const MOST_REPORTED: usize = 20;
const LONGEST_REPORT: usize = 2000;

#[derive(Default)]
pub(super) struct Scene {
    pub(super) tabs: Vec<Tab>,
    pub(super) active: Option<TargetId>,
    /// In an attached browser, the only context that is MELRA's.
    pub(super) context: Option<BrowserContextId>,
    pub(super) allows_popups: bool,
    /// While set, a page that has no opener is the tab that MELRA asked for.
    pub(super) is_opening: bool,
    /// These two wait for the next result.
    pub(super) dialogs: Vec<Dialog>,
    pub(super) popups: Vec<Popup>,
    pub(super) download: Option<Download>,
    /// The file input that last asked for files.
    pub(super) chooser: Option<(SessionId, BackendNodeId)>,
}

#[derive(Clone)]
pub(super) struct Tab {
    pub(super) target: TargetId,
    pub(super) session: SessionId,
    /// Its frames that run in other processes.
    pub(super) remote_frames: Vec<SessionId>,
    pub(super) navigations: u64,
    pub(super) has_crashed: bool,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Dialog {
    r#type: String,
    message: String,
    accepted: bool,
    #[serde(
        rename(serialize = "defaultValue", deserialize = "defaultPrompt"),
        skip_serializing_if = "String::is_empty"
    )]
    default_value: String,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Popup {
    url: String,
    blocked: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Attached {
    session_id: SessionId,
    target_info: TargetInfo,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct TargetInfo {
    target_id: TargetId,
    r#type: String,
    subtype: Option<String>,
    opener_id: Option<TargetId>,
    browser_context_id: Option<BrowserContextId>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Chooser {
    backend_node_id: BackendNodeId,
}

/// Each new target waits until it has been prepared. So would one that a filter left out, for ever.
pub(super) fn attach_to_all() -> SetAutoAttachParams {
    SetAutoAttachParams { flatten: Some(true), ..SetAutoAttachParams::new(true, true) }
}

pub(super) fn shortened(mut text: String) -> String {
    text.truncate(text.floor_char_boundary(LONGEST_REPORT));
    text
}

impl Scene {
    pub(super) fn hear(&mut self, browser: &Link, event: &Incoming) {
        let from = event.session_id.as_ref();
        match (event.method.as_str(), from) {
            ("Target.attachedToTarget", _) => {
                if let Some(attached) = event.params() {
                    self.adopt(browser, attached, from);
                }
            }
            ("Target.detachedFromTarget", _) => {
                let Some(Detached { session_id }) = event.params() else { return };
                self.tabs.iter_mut().for_each(|tab| tab.remote_frames.retain(|frame| *frame != session_id));
                self.forget(&session_id);
            }
            ("Page.frameNavigated" | "Page.navigatedWithinDocument", Some(from)) => {
                if let Some(tab) = self.tab_of(from) {
                    tab.navigations += 1;
                }
            }
            ("Inspector.targetCrashed", Some(from)) => {
                self.tabs.iter_mut().for_each(|tab| tab.has_crashed |= tab.session == *from);
            }
            ("Page.javascriptDialogOpening", Some(from)) => {
                // Until it is answered its page stands still, so it is answered even if it cannot be read.
                let Dialog { r#type, message, default_value, .. } = event.params().unwrap_or_default();
                let answer = Some(default_value.clone());
                browser.to(from).tell(HandleJavaScriptDialogParams { accept: true, prompt_text: answer });
                let message = shortened(message);
                let default_value = shortened(default_value);
                self.dialogs.push(Dialog { r#type, message, accepted: true, default_value });
                self.dialogs.truncate(MOST_REPORTED);
            }
            ("Page.windowOpen", _) => {
                let Popup { url, .. } = event.params().unwrap_or_default();
                self.popups.push(Popup { url: shortened(url), blocked: !self.admits_popup() });
                self.popups.truncate(MOST_REPORTED);
            }
            ("Page.fileChooserOpened", Some(from)) => {
                self.chooser = event.params::<Chooser>().map(|chooser| (from.clone(), chooser.backend_node_id));
            }
            _ => self.download.iter_mut().for_each(|download| download.hear(event)),
        }
    }

    pub(super) fn active(&self) -> Option<&Tab> {
        self.tab(self.active.as_ref()?)
    }

    pub(super) fn tab(&self, target: &TargetId) -> Option<&Tab> {
        self.tabs.iter().find(|tab| tab.target == *target)
    }

    /// If it was the active tab, the last one takes its place.
    pub(super) fn forget(&mut self, session: &SessionId) {
        let was_active = self.active().is_some_and(|tab| tab.session == *session);
        self.tabs.retain(|tab| tab.session != *session);
        if was_active {
            self.active = self.tabs.last().map(|tab| tab.target.clone());
        }
    }

    fn admits_popup(&self) -> bool {
        self.allows_popups && self.tabs.len() < MOST_TABS
    }

    fn tab_of(&mut self, session: &SessionId) -> Option<&mut Tab> {
        self.tabs.iter_mut().find(|tab| tab.session == *session || tab.remote_frames.contains(session))
    }

    fn adopt(
        &mut self,
        browser: &Link,
        Attached { session_id, target_info: info }: Attached,
        parent: Option<&SessionId>,
    ) {
        let page = browser.to(&session_id);
        let is_foreign = self.context.is_some() && self.context != info.browser_context_id;
        if let Some(tab) = parent.filter(|_| info.r#type == "iframe").and_then(|parent| self.tab_of(parent)) {
            tab.remote_frames.push(session_id);
        } else if info.r#type != "page" {
            // A service worker would never start if it were let go now.
            return page.tell(RunIfWaitingForDebuggerParams::default());
        } else if is_foreign || info.subtype.is_some() {
            page.tell(RunIfWaitingForDebuggerParams::default());
            return browser.tell(DetachFromTargetParams { session_id: Some(session_id) });
        } else if self.is_opening && info.opener_id.is_none() || self.admits_popup() {
            page.tell(SetDeviceMetricsOverrideParams::new(WIDTH, HEIGHT, 1.0, false));
            page.tell(SetFocusEmulationEnabledParams::new(true));
            self.tabs.push(Tab {
                target: info.target_id,
                session: session_id,
                remote_frames: Vec::new(),
                navigations: 0,
                has_crashed: false,
            });
        } else if let Some(download) = &mut self.download
            && download.window.is_none()
        {
            // A link that opens a window is a common way to offer a file.
            download.window = Some(info.target_id);
        } else {
            // Its opener stands still until it runs, so it does, with every request held until it is closed.
            page.tell(fetch::EnableParams::default());
            page.tell(RunIfWaitingForDebuggerParams::default());
            return browser.tell(CloseTargetParams::new(info.target_id));
        }
        page.tell(page::EnableParams::default());
        page.tell(SetInterceptFileChooserDialogParams::new(true));
        page.tell(attach_to_all());
        page.tell(RunIfWaitingForDebuggerParams::default());
    }
}
