//! The options of a file operation that few requests give.
//!
//! Other programs build and match the variants of [`FileOp`], so those cannot gain fields. An operation that has
//! options is wrapped in [`FileOp::WithOptions`] instead. In JSON the options stand beside its other fields.

use schemars::{JsonSchema, Schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Map, Value};

use super::file::{Encoding, FileAction, FileOp};
use crate::{
    charset::Charset,
    input::{Problem, full_schema},
    refusal::Refusal,
};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct FileOptions {
    /// file: if not UTF-8, such as latin1
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>", length(min = 1, max = 64))]
    pub charset: Option<Charset>,
    // A write replaces a file unless this is false. A move has the field itself, where it defaults to false.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub overwrite: Option<bool>,
}

impl FileOptions {
    /// The options among an operation's fields, which have passed the schema.
    pub(crate) fn among(fields: &Map<String, Value>) -> Result<Self, Refusal> {
        let label = fields.get("charset").and_then(Value::as_str);
        let charset =
            label.map(str::parse::<Charset>).transpose().map_err(|unknown| bad_charset(unknown.to_string()))?;
        Ok(Self { charset, overwrite: fields.get("overwrite").and_then(Value::as_bool) })
    }

    /// Adds the options to the schema of a file operation's fields.
    pub(super) fn extend_schema(schema: &mut Schema) {
        let Value::Object(options) = full_schema::<Self>()["properties"].take() else { return };
        if let Some(Value::Object(properties)) = schema.get_mut("properties") {
            properties.extend(options);
        }
    }

    /// Whether a write may only create its file.
    pub fn only_creates(self) -> bool {
        self.overwrite == Some(false)
    }
}

fn bad_charset(why: impl Into<String>) -> Refusal {
    Refusal::InvalidArguments(Problem::new("operation.charset", why).into())
}

impl FileOp {
    /// The operation with those of `options` that its action takes.
    pub fn with_options(self, options: FileOptions) -> Self {
        use FileAction::*;
        let operation = if let Self::WithOptions { operation, .. } = self { *operation } else { self };
        let options = match operation.action() {
            Write if options.only_creates() => options,
            Read | Search | Write | Edit => FileOptions { overwrite: None, ..options },
            List | Stat | Hash | Move | Delete | Mkdir | Undo => FileOptions::default(),
        };
        if options == FileOptions::default() {
            return operation;
        }
        Self::WithOptions { operation: Box::new(operation), options }
    }

    pub fn without_options(&self) -> &Self {
        if let Self::WithOptions { operation, .. } = self { operation.without_options() } else { self }
    }

    pub fn options(&self) -> FileOptions {
        if let Self::WithOptions { options, .. } = self { *options } else { FileOptions::default() }
    }

    /// Refuses a charset where the content is not text.
    pub(crate) fn check_options(&self) -> Result<(), Refusal> {
        match self.without_options() {
            Self::Read { encoding: Encoding::Base64, .. } | Self::Write { encoding: Encoding::Base64, .. }
                if self.options().charset.is_some() =>
            {
                Err(bad_charset("base64 stands for exact bytes, so give either charset or encoding base64"))
            }
            _ => Ok(()),
        }
    }
}

// `FileOp::serialize` and `FileOp::deserialize` below are the derived functions, which know nothing of options.

impl Serialize for FileOp {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Flat<'a> {
            #[serde(flatten, with = "FileOp")]
            operation: &'a FileOp,
            #[serde(flatten)]
            options: FileOptions,
        }
        Flat { operation: self.without_options(), options: self.options() }.serialize(out)
    }
}

impl<'de> Deserialize<'de> for FileOp {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Flat {
            #[serde(flatten, with = "FileOp")]
            operation: FileOp,
            #[serde(flatten)]
            options: FileOptions,
        }
        let Flat { operation, options } = Flat::deserialize(input)?;
        Ok(operation.with_options(options))
    }
}
