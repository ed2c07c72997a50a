//! What the actions return.

use std::{collections::BTreeSet, sync::Arc};

use melra_core::operation::browser::{Direction, Target};
use serde::{Deserialize, Serialize};

use super::{
    artifacts::Artifact,
    events::{Dialog, Popup},
};

#[derive(Serialize)]
pub(super) struct Outcome {
    success: bool,
    #[serde(flatten)]
    facts: Facts,
    #[serde(flatten)]
    pub(super) page: Option<Page>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) settle: Option<Settling>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) tabs: Option<Vec<Listed>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) dialogs: Vec<Dialog>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) popups: Vec<Popup>,
    #[serde(skip)]
    pub(super) png: Option<Arc<[u8]>>,
}

impl From<Facts> for Outcome {
    fn from(facts: Facts) -> Self {
        Self {
            success: true,
            facts,
            page: None,
            settle: None,
            tabs: None,
            dialogs: Vec::new(),
            popups: Vec::new(),
            png: None,
        }
    }
}

/// What is particular to one action.
#[derive(Serialize)]
#[serde(untagged, rename_all_fields = "camelCase")]
pub(super) enum Facts {
    Looked {},
    Loaded {
        status: Option<u16>,
    },
    Moved {
        moved: bool,
        status: Option<u16>,
    },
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
    untrusted_content: bool,
}

impl Page {
    pub(super) fn at(url: String) -> Self {
        Self { url, untrusted_content: true, ..Self::default() }
    }
}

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
    attribute_name: Option<String>,
    placeholder: Option<String>,
    href: Option<String>,
    value: Option<String>,
    disabled: Option<bool>,
    checked: Option<bool>,
    selector: Option<String>,
    frame: Option<String>,
}

impl Element {
    pub(super) fn placed(self, index: usize, frame: Option<String>) -> Self {
        Self { index, frame, ..self }
    }
}

#[derive(Serialize)]
pub(super) struct Captcha {
    present: bool,
    vendors: BTreeSet<String>,
    note: &'static str,
}

impl Captcha {
    pub(super) fn of(vendors: BTreeSet<String>) -> Option<Self> {
        let note = "This page asks for a human. MELRA does not solve captchas; tell the person.";
        (!vendors.is_empty()).then_some(Self { present: true, vendors, note })
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Settling {
    waited_ms: u64,
    mutation_count: u64,
    timed_out: bool,
    reason: Reason,
}

#[derive(PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Reason {
    QuietWindow,
    Timeout,
    PageUnavailable,
}

impl Settling {
    pub(super) fn new(waited_ms: u64, mutation_count: u64, reason: Reason) -> Self {
        Self { waited_ms, mutation_count, timed_out: reason == Reason::Timeout, reason }
    }
}

#[derive(Serialize)]
pub(super) struct Listed {
    pub(super) index: usize,
    pub(super) url: String,
    pub(super) title: Option<String>,
    pub(super) active: bool,
}
