//! The results of browser actions. The fields of these types are what a caller sees, in this order.

use std::{collections::BTreeSet, sync::Arc};

use melra_core::operation::browser::{Direction, Target};
use serde::{Deserialize, Serialize};

use super::state::{Dialog, Popup};

/// The result of any action that succeeded. Each action fills in the parts that apply to it.
#[derive(Serialize)]
pub(super) struct ActionResult {
    pub(super) success: bool,
    #[serde(flatten)]
    pub(super) details: ActionDetails,
    /// The content of the page after the action.
    #[serde(flatten)]
    pub(super) page: Option<Page>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) settle: Option<SettleReport>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) tabs: Option<Vec<ListedTab>>,
    /// The dialogs that pages have opened since the previous result.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) dialogs: Vec<Dialog>,
    /// The popups that pages have asked for since the previous result.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) popups: Vec<Popup>,
    /// A screenshot, which goes to the caller beside the JSON.
    #[serde(skip)]
    pub(super) png: Option<Arc<[u8]>>,
}

impl From<ActionDetails> for ActionResult {
    fn from(details: ActionDetails) -> Self {
        Self {
            success: true,
            details,
            page: None,
            settle: None,
            tabs: None,
            dialogs: Vec::new(),
            popups: Vec::new(),
            png: None,
        }
    }
}

/// The fields that are particular to one action.
#[derive(Serialize)]
#[serde(untagged, rename_all_fields = "camelCase")]
pub(super) enum ActionDetails {
    /// `tabs`, and `inspect` of a whole page, have no fields of their own.
    Empty {},
    /// `navigate` or `reload`, with the page's HTTP status if it has one.
    Loaded {
        status: Option<u16>,
    },
    /// `back` or `forward`. `moved` is false if the history has no such entry.
    Moved {
        moved: bool,
        status: Option<u16>,
    },
    /// `inspect` of one element.
    Excerpt {
        url: String,
        title: String,
        target: Target,
        text: String,
        html: String,
        truncated: bool,
        untrusted_content: bool,
    },
    Waited {
        waited: bool,
    },
    Clicked {
        clicked: bool,
    },
    Typed {
        typed: bool,
    },
    Filled {
        filled: usize,
        submitted: bool,
    },
    Selected {
        selected: Vec<String>,
    },
    Pressed {
        pressed: String,
    },
    Scrolled {
        scrolled: Direction,
        scroll_y: i64,
    },
    /// `screenshot`.
    Captured {
        captured: bool,
        #[serde(flatten)]
        artifact: Artifact,
        url: String,
        title: String,
    },
    Uploaded {
        uploaded: usize,
    },
    Downloaded {
        downloaded: bool,
        #[serde(flatten)]
        artifact: Artifact,
        suggested_filename: String,
        url: String,
    },
    /// `tab_new`.
    Opened {
        opened: bool,
        index: usize,
    },
    Switched {
        switched: bool,
        index: usize,
        url: String,
    },
    Closed {
        closed: bool,
        url: String,
    },
}

/// A screenshot or a download that has been stored.
#[derive(Serialize)]
pub(super) struct Artifact {
    pub(super) path: String,
    pub(super) size: u64,
    pub(super) sha256: String,
}

/// What a page says and offers, over all its frames.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Page {
    url: String,
    pub(super) title: String,
    pub(super) text: String,
    pub(super) truncated: bool,
    pub(super) elements: Vec<Element>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) captcha: Option<Captcha>,
    /// Why the tab shows the browser's error page.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) load_error: Option<String>,
    /// Always true. It reminds a model that the page, and not the person, wrote this.
    untrusted_content: bool,
}

impl Page {
    pub(super) fn empty(url: String) -> Self {
        Self { url, untrusted_content: true, ..Self::default() }
    }
}

/// An interactive element of a page, as page.js describes it.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Element {
    #[serde(default)]
    index: usize,
    tag: String,
    role: Option<String>,
    name: Option<String>,
    r#type: Option<String>,
    id: Option<String>,
    test_id: Option<String>,
    /// The element's `name` attribute. The field `name` is what a screen reader would call the element.
    attribute_name: Option<String>,
    placeholder: Option<String>,
    href: Option<String>,
    value: Option<String>,
    disabled: Option<bool>,
    checked: Option<bool>,
    selector: Option<String>,
    /// The URL of the element's frame, unless that is the main frame.
    frame: Option<String>,
}

impl Element {
    /// Adds what page.js cannot know: the element's index among those of all frames, and its frame.
    pub(super) fn with_position(self, index: usize, frame: Option<String>) -> Self {
        Self { index, frame, ..self }
    }
}

/// Tells the caller that the page shows a captcha.
#[derive(Serialize)]
pub(super) struct Captcha {
    present: bool,
    vendors: BTreeSet<String>,
    note: &'static str,
}

impl Captcha {
    /// Returns `None` if no captcha was found.
    pub(super) fn from_vendors(vendors: BTreeSet<String>) -> Option<Self> {
        if vendors.is_empty() {
            return None;
        }
        let note = "This page asks for a human. MELRA does not solve captchas; tell the person.";
        Some(Self { present: true, vendors, note })
    }
}

/// How the wait for the page to stop changing went.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct SettleReport {
    waited_ms: u64,
    mutation_count: u64,
    timed_out: bool,
    reason: SettleReason,
}

/// Why the wait for the page to stop changing ended.
#[derive(PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum SettleReason {
    /// The page did not change for `settleQuietMs`.
    QuietWindow,
    Timeout,
    /// The page closed itself.
    PageUnavailable,
}

impl SettleReport {
    pub(super) fn new(waited_ms: u64, mutation_count: u64, reason: SettleReason) -> Self {
        Self { waited_ms, mutation_count, timed_out: reason == SettleReason::Timeout, reason }
    }
}

/// One entry in the list of tabs.
#[derive(Serialize)]
pub(super) struct ListedTab {
    pub(super) index: usize,
    pub(super) url: String,
    /// The title, or `None` if the page did not answer.
    pub(super) title: Option<String>,
    pub(super) active: bool,
}
