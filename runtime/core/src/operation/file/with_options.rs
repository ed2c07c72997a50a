//! Attaches [`FileOptions`] to a file operation.
//!
//! Other programs build and match the variants of [`FileOp`], so those cannot gain fields. An operation that has
//! options is wrapped in [`FileOp::WithOptions`] instead. In JSON the options stand beside its other fields.

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{
    actions::{FileAction, FileOp},
    encoding::Encoding,
    options::{FileOptions, charset_refusal},
};
use crate::refusal::Refusal;

impl FileOp {
    /// Returns the operation with those of `options` that its action takes, in place of any that it had.
    pub fn with_options(self, mut options: FileOptions) -> Self {
        let operation = if let Self::WithOptions { operation, .. } = self { *operation } else { self };
        let action = operation.action();
        if !action.describe().fields.contains(&"charset") {
            options.charset = None;
        }
        let is_create_only_write = action == FileAction::Write && options.only_creates();
        if !is_create_only_write {
            options.overwrite = None;
        }

        if options == FileOptions::default() {
            return operation;
        }
        Self::WithOptions { operation: Box::new(operation), options }
    }

    /// The operation itself, unwrapped from [`Self::WithOptions`] so that it can be matched on.
    pub fn without_options(&self) -> &Self {
        if let Self::WithOptions { operation, .. } = self { operation.without_options() } else { self }
    }

    /// The operation's options, which are the defaults if it was given none.
    pub fn options(&self) -> FileOptions {
        if let Self::WithOptions { options, .. } = self { *options } else { FileOptions::default() }
    }

    /// Refuses a charset where the content is not text.
    pub(crate) fn check_options(&self) -> Result<(), Refusal> {
        let is_base64 = matches!(
            self.without_options(),
            Self::Read { encoding: Encoding::Base64, .. } | Self::Write { encoding: Encoding::Base64, .. }
        );
        if is_base64 && self.options().charset.is_some() {
            return Err(charset_refusal("base64 stands for exact bytes, so give either charset or encoding base64"));
        }
        Ok(())
    }
}

// Below, `with = "FileOp"` calls the functions that serde derived, which know nothing of options.

impl Serialize for FileOp {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct FlatOperation<'a> {
            #[serde(flatten, with = "FileOp")]
            operation: &'a FileOp,
            #[serde(flatten)]
            options: FileOptions,
        }
        FlatOperation { operation: self.without_options(), options: self.options() }.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for FileOp {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct FlatOperation {
            #[serde(flatten, with = "FileOp")]
            operation: FileOp,
            #[serde(flatten)]
            options: FileOptions,
        }
        let FlatOperation { operation, options } = FlatOperation::deserialize(deserializer)?;
        Ok(operation.with_options(options))
    }
}
