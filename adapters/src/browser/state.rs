//! Tracks the browser's tabs, frames, dialogs, popups and downloads from its events, and answers the events that cannot
//! wait: it accepts dialogs, and prepares or closes new pages.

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
    devtools::{DetachedEvent, DevToolsClient},
    download_state::DownloadState,
    transport::IncomingMessage,
};

pub(super) const MAX_TABS: usize = 101;
pub(super) const VIEWPORT_WIDTH: i64 = 1280;
const VIEWPORT_HEIGHT: i64 = 720;
/// The most dialogs, and the most popups, that one result reports.
const MAX_REPORTED_EVENTS: usize = 20;
/// The most that a result quotes of a URL or a message that a page has chosen.
const MAX_PAGE_TEXT_BYTES: usize = 2000;

/// What MELRA knows of one browser.
#[derive(Default)]
pub(super) struct BrowserState {
    /// MELRA's tabs, in the order in which they were opened.
    pub(super) tabs: Vec<Tab>,
    /// The tab that actions go to.
    pub(super) active: Option<TargetId>,
    /// In an attached browser, the only context whose pages are MELRA's.
    pub(super) own_context: Option<BrowserContextId>,
    pub(super) policy_allows_popups: bool,
    /// While this is set, a new page that has no opener is the tab that MELRA asked for.
    pub(super) is_opening_tab: bool,
    /// The dialogs that the next result will report.
    pub(super) unreported_dialogs: Vec<Dialog>,
    /// The popups that the next result will report.
    pub(super) unreported_popups: Vec<Popup>,
    /// The progress of the download, while a `download` action runs.
    pub(super) download: Option<DownloadState>,
    /// The file input that last asked for files.
    pub(super) file_chooser: Option<FileChooser>,
}

/// One of MELRA's pages in the browser.
#[derive(Clone)]
pub(super) struct Tab {
    /// The browser's id for the page.
    pub(super) target: TargetId,
    /// The DevTools session on which the page takes calls.
    pub(super) session: SessionId,
    /// The sessions of the page's frames that run in other processes.
    pub(super) remote_frames: Vec<SessionId>,
    /// How many times the page or one of its frames has navigated. A rise shows that a navigation has taken effect.
    pub(super) navigation_count: u64,
    pub(super) has_crashed: bool,
}

/// A file input that has asked for files.
#[derive(Clone)]
pub(super) struct FileChooser {
    /// The session of the page or frame that holds the input.
    pub(super) session: SessionId,
    pub(super) input: BackendNodeId,
}

/// An alert, confirm or prompt box. It is read from the browser's event, and written into a result.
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

/// A page's attempt to open a window. It is read from the browser's event, and written into a result.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Popup {
    url: String,
    blocked: bool,
}

/// The parameters of the event `Target.attachedToTarget`. A target is a page, a frame in another process, or a worker.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct AttachedEvent {
    session_id: SessionId,
    target_info: TargetInfo,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct TargetInfo {
    target_id: TargetId,
    r#type: String,
    /// Set on a page that is no ordinary tab, such as one that is being prerendered.
    subtype: Option<String>,
    opener_id: Option<TargetId>,
    browser_context_id: Option<BrowserContextId>,
}

/// The parameters of the event `Page.fileChooserOpened`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct FileChooserEvent {
    backend_node_id: BackendNodeId,
}

/// Returns the command that makes each new target wait until MELRA has prepared it. The command has no filter, because
/// a target that a filter left out would wait for ever.
pub(super) fn auto_attach_to_all() -> SetAutoAttachParams {
    let auto_attach = true;
    let wait_for_debugger = true;
    SetAutoAttachParams { flatten: Some(true), ..SetAutoAttachParams::new(auto_attach, wait_for_debugger) }
}

/// Cuts a URL or a message that a page has chosen down to the length that a result may quote.
pub(super) fn truncate_page_text(mut text: String) -> String {
    text.truncate(text.floor_char_boundary(MAX_PAGE_TEXT_BYTES));
    text
}

impl BrowserState {
    pub(super) fn active_tab(&self) -> Option<&Tab> {
        self.tab(self.active.as_ref()?)
    }

    pub(super) fn tab(&self, target: &TargetId) -> Option<&Tab> {
        self.tabs.iter().find(|tab| tab.target == *target)
    }

    /// Updates the state with one event, and sends the browser whatever that event calls for.
    pub(super) fn handle_event(&mut self, browser: &DevToolsClient, event: &IncomingMessage) {
        let sender = event.session_id.as_ref();
        match (event.method.as_str(), sender) {
            ("Target.attachedToTarget", parent) => {
                if let Some(attached) = event.params() {
                    self.handle_new_target(browser, attached, parent);
                }
            }
            ("Target.detachedFromTarget", _) => {
                if let Some(DetachedEvent { session_id }) = event.params() {
                    self.remove_target(&session_id);
                }
            }
            ("Page.frameNavigated" | "Page.navigatedWithinDocument", Some(sender)) => {
                if let Some(tab) = self.tab_containing(sender) {
                    tab.navigation_count += 1;
                }
            }
            ("Inspector.targetCrashed", Some(sender)) => {
                for tab in self.tabs.iter_mut().filter(|tab| tab.session == *sender) {
                    tab.has_crashed = true;
                }
            }
            ("Page.javascriptDialogOpening", Some(sender)) => {
                // A page stands still until its dialog is answered, so even one that cannot be read is answered.
                self.accept_dialog(&browser.for_session(sender), event.params().unwrap_or_default());
            }
            ("Page.windowOpen", _) => {
                let Popup { url, .. } = event.params().unwrap_or_default();
                self.unreported_popups.push(Popup { url: truncate_page_text(url), blocked: !self.admits_popup() });
                self.unreported_popups.truncate(MAX_REPORTED_EVENTS);
            }
            ("Page.fileChooserOpened", Some(sender)) => {
                let opened = event.params::<FileChooserEvent>();
                self.file_chooser =
                    opened.map(|opened| FileChooser { session: sender.clone(), input: opened.backend_node_id });
            }
            _ => {
                if let Some(download) = &mut self.download {
                    download.handle_event(event);
                }
            }
        }
    }

    /// Accepts a dialog, a prompt with its default value, and notes it for the next result.
    fn accept_dialog(&mut self, page: &DevToolsClient, dialog: Dialog) {
        let prompt_text = Some(dialog.default_value.clone());
        page.send_unawaited(HandleJavaScriptDialogParams { accept: true, prompt_text });

        self.unreported_dialogs.push(Dialog {
            r#type: dialog.r#type,
            message: truncate_page_text(dialog.message),
            accepted: true,
            default_value: truncate_page_text(dialog.default_value),
        });
        self.unreported_dialogs.truncate(MAX_REPORTED_EVENTS);
    }

    /// Forgets a tab or a frame that has gone. If it was the active tab, the last tab becomes active.
    fn remove_target(&mut self, session: &SessionId) {
        for tab in &mut self.tabs {
            tab.remote_frames.retain(|frame| frame != session);
        }

        let was_active = self.active_tab().is_some_and(|tab| tab.session == *session);
        self.tabs.retain(|tab| tab.session != *session);
        if was_active {
            self.active = self.tabs.last().map(|tab| tab.target.clone());
        }
    }

    fn admits_popup(&self) -> bool {
        self.policy_allows_popups && self.tabs.len() < MAX_TABS
    }

    /// Returns the tab that has this session, as its own or as that of one of its frames.
    fn tab_containing(&mut self, session: &SessionId) -> Option<&mut Tab> {
        self.tabs.iter_mut().find(|tab| tab.session == *session || tab.remote_frames.contains(session))
    }

    /// Decides what becomes of a new target, which stands still until it is told to run.
    fn handle_new_target(&mut self, browser: &DevToolsClient, attached: AttachedEvent, parent: Option<&SessionId>) {
        let AttachedEvent { session_id, target_info: info } = attached;
        let target = browser.for_session(&session_id);
        let is_in_other_context = self.own_context.is_some() && self.own_context != info.browser_context_id;

        if info.r#type == "iframe"
            && let Some(tab) = parent.and_then(|parent| self.tab_containing(parent))
        {
            tab.remote_frames.push(session_id);
            watch_and_run(&target);
        } else if info.r#type != "page" {
            // MELRA stays attached, because a service worker would never start if it were detached now.
            target.send_unawaited(RunIfWaitingForDebuggerParams::default());
        } else if is_in_other_context || info.subtype.is_some() {
            target.send_unawaited(RunIfWaitingForDebuggerParams::default());
            browser.send_unawaited(DetachFromTargetParams { session_id: Some(session_id) });
        } else {
            self.handle_new_page(browser, session_id, info);
        }
    }

    /// Makes a new page one of MELRA's tabs, unless it is a popup that policy blocks.
    fn handle_new_page(&mut self, browser: &DevToolsClient, session: SessionId, info: TargetInfo) {
        let page = browser.for_session(&session);
        let is_requested_tab = self.is_opening_tab && info.opener_id.is_none();

        if is_requested_tab || self.admits_popup() {
            page.send_unawaited(SetDeviceMetricsOverrideParams::new(VIEWPORT_WIDTH, VIEWPORT_HEIGHT, 1.0, false));
            page.send_unawaited(SetFocusEmulationEnabledParams::new(true));
            self.tabs.push(Tab {
                target: info.target_id,
                session,
                remote_frames: Vec::new(),
                navigation_count: 0,
                has_crashed: false,
            });
            watch_and_run(&page);
        } else if let Some(download) = &mut self.download
            && download.spared_popup.is_none()
        {
            // A link that opens a window is a common way to offer a file.
            download.spared_popup = Some(info.target_id);
            watch_and_run(&page);
        } else {
            // The opener stands still until its popup runs. So the popup runs, with every request paused, and is
            // closed.
            page.send_unawaited(fetch::EnableParams::default());
            page.send_unawaited(RunIfWaitingForDebuggerParams::default());
            browser.send_unawaited(CloseTargetParams::new(info.target_id));
        }
    }
}

/// Subscribes to the events of a page or a frame, and to its own new targets, and then lets it run.
fn watch_and_run(target: &DevToolsClient) {
    target.send_unawaited(page::EnableParams::default());
    target.send_unawaited(SetInterceptFileChooserDialogParams::new(true));
    target.send_unawaited(auto_attach_to_all());
    target.send_unawaited(RunIfWaitingForDebuggerParams::default());
}
