//! Streams the events of the YAML parser that yaml_serde uses.
//!
//! yaml_serde collects all events before it looks at any, so it cannot refuse a huge document early.
#![expect(
    unsafe_code,
    reason = "the parser has only a C-style interface, and another parser could read a text otherwise"
)]

use std::{ffi::CStr, marker::PhantomData, mem::MaybeUninit};

use libyaml_rs as sys;

/// As much of a parser event as is needed to measure a document and to find its values. `tag_bytes` is the length of a node's tag.
pub(super) enum Event {
    Scalar { anchor: Option<Vec<u8>>, text: Vec<u8>, tag_bytes: usize },
    CollectionStart { anchor: Option<Vec<u8>>, tag_bytes: usize, is_mapping: bool },
    CollectionEnd,
    Alias { anchor: Vec<u8> },
    Other,
}

/// An iterator over each event of a text with its line, counted from 1. It stops at the end of the text, or at a syntax
/// error.
pub(super) struct Events<'a> {
    /// The parser points at itself, so it must not move.
    parser: *mut sys::yaml_parser_t,
    has_ended: bool,
    text: PhantomData<&'a str>,
}

impl<'a> Events<'a> {
    pub(super) fn new(text: &'a str) -> Self {
        let parser = Box::into_raw(Box::<sys::yaml_parser_t>::new_uninit()).cast::<sys::yaml_parser_t>();
        // SAFETY: `parser` is allocated and is initialised first. The lifetime keeps `text` alive for as long as the
        // parser.
        unsafe {
            // Initialising cannot fail, because this port of libyaml aborts when memory runs out.
            let _ = sys::yaml_parser_initialize(parser);
            sys::yaml_parser_set_encoding(parser, sys::YAML_UTF8_ENCODING);
            sys::yaml_parser_set_input_string(parser, text.as_ptr(), text.len() as u64);
        }
        Self { parser, has_ended: false, text: PhantomData }
    }
}

impl Iterator for Events<'_> {
    type Item = (Event, u64);

    fn next(&mut self) -> Option<Self::Item> {
        let mut raw = MaybeUninit::<sys::yaml_event_t>::uninit();
        // SAFETY: the parser is initialised, and is not used again after an error.
        if self.has_ended || unsafe { sys::yaml_parser_parse(self.parser, raw.as_mut_ptr()) }.fail {
            self.has_ended = true;
            return None;
        }
        // SAFETY: a call that succeeded has filled the event. All that is kept of it is copied before it is deleted.
        unsafe {
            let raw = raw.assume_init_mut();
            let item = (copy_event(raw), raw.start_mark.line + 1);
            self.has_ended = raw.type_ == sys::YAML_STREAM_END_EVENT;
            sys::yaml_event_delete(raw);
            Some(item)
        }
    }
}

impl Drop for Events<'_> {
    fn drop(&mut self) {
        // SAFETY: the pointer came from a box in `new`, and is freed only here.
        unsafe {
            sys::yaml_parser_delete(self.parser);
            drop(Box::from_raw(self.parser.cast::<MaybeUninit<sys::yaml_parser_t>>()));
        }
    }
}

/// Copies what is needed of an event out of the parser's memory.
///
/// # Safety
///
/// `raw` must be as the parser filled it.
unsafe fn copy_event(raw: &sys::yaml_event_t) -> Event {
    // SAFETY: the event's type says which member of its union is set. Its anchor and tag are null or C strings,
    // and a scalar's value is never null.
    unsafe {
        let copy =
            |text: *mut u8| if text.is_null() { None } else { Some(CStr::from_ptr(text.cast()).to_bytes().to_vec()) };
        let length = |text: *mut u8| copy(text).map_or(0, |text| text.len());
        match raw.type_ {
            sys::YAML_SCALAR_EVENT => {
                let scalar = raw.data.scalar;
                let text = std::slice::from_raw_parts(scalar.value, scalar.length as usize).to_vec();
                Event::Scalar { anchor: copy(scalar.anchor), text, tag_bytes: length(scalar.tag) }
            }
            sys::YAML_SEQUENCE_START_EVENT => {
                let start = raw.data.sequence_start;
                Event::CollectionStart { anchor: copy(start.anchor), tag_bytes: length(start.tag), is_mapping: false }
            }
            sys::YAML_MAPPING_START_EVENT => {
                let start = raw.data.mapping_start;
                Event::CollectionStart { anchor: copy(start.anchor), tag_bytes: length(start.tag), is_mapping: true }
            }
            sys::YAML_SEQUENCE_END_EVENT | sys::YAML_MAPPING_END_EVENT => Event::CollectionEnd,
            sys::YAML_ALIAS_EVENT => Event::Alias { anchor: copy(raw.data.alias.anchor).unwrap_or_default() },
            _ => Event::Other,
        }
    }
}
