//! Which references have a value in each part of a node, and what each kind of node offers to later ones.

use crate::{
    Loop, NodeKind, Template,
    template::{Expression, Reference},
};

/// The values that one template can use, besides params and earlier nodes.
#[derive(Clone, Copy, Default)]
struct Available {
    item: bool,
    previous_step: bool,
    loop_values: bool,
    /// Whether a reference that is missing fails a step. In a loop's `until` it only counts as not met.
    is_request: bool,
    target: bool,
}

/// Returns the first reference of a node that has no value where it stands, and why. `target` is the kind of the node
/// that this one rolls back, if it is a compensation.
pub(crate) fn find_reference_out_of_scope<'a>(
    kind: &'a NodeKind,
    target: Option<&NodeKind>,
) -> Option<(&'a Reference, &'static str)> {
    let in_requests = Available {
        item: matches!(target.unwrap_or(kind), NodeKind::ForEach { .. }),
        previous_step: false,
        loop_values: matches!(kind, NodeKind::Loop(_)),
        is_request: true,
        target: target.is_some(),
    };
    let listed = kind.request_lists().iter().flat_map(|list| list.iter().enumerate());
    let mut templates: Vec<(&Template, Available)> =
        listed.map(|(index, request)| (request, Available { previous_step: index > 0, ..in_requests })).collect();
    match kind {
        NodeKind::Operation(request) | NodeKind::Compensation { request, .. } => templates.push((request, in_requests)),
        NodeKind::Loop(Loop { until: Some(until), .. }) => {
            templates.push((until, Available { is_request: false, ..in_requests }));
        }
        NodeKind::ForEach { items, .. } => templates.push((items, Available::default())),
        NodeKind::Condition { predicate, .. } => templates.push((predicate, Available::default())),
        NodeKind::HumanInput { .. } | NodeKind::Delegation { .. } => {
            templates.extend(kind.templates().map(|template| (template, Available::default())));
        }
        _ => {}
    }

    templates.into_iter().find_map(|(template, available)| {
        let mut expressions = template.expressions().iter();
        expressions.find_map(|expression| Some((&expression.reference, available.objection_to(expression)?)))
    })
}

impl Available {
    fn objection_to(self, expression: &Expression) -> Option<&'static str> {
        Some(match expression.reference {
            Reference::Item(_) if !self.item => "item is known only in the body of a for_each",
            Reference::Previous(_) if !self.previous_step => {
                "previous is known only after the first request of a list; a loop has loop.previous"
            }
            Reference::LoopIndex | Reference::LoopPrevious(_) if !self.loop_values => {
                "loop is known only in a bounded_loop"
            }
            Reference::LoopPrevious(_) if self.is_request && !expression.has_default() => {
                "the first iteration has none before it, so add a filter such as | default(0)"
            }
            Reference::Target(_) if !self.target => "target is known only in a compensation",
            _ => return None,
        })
    }
}

/// Tells whether a node of `kind` has the value that `reference` names.
pub(crate) fn provides_value(kind: &NodeKind, reference: &Reference) -> bool {
    use NodeKind::*;
    match reference {
        Reference::Result { .. } => {
            matches!(kind, Operation(_) | Condition { .. } | Loop(_) | HumanInput { .. } | Delegation { .. })
        }
        Reference::Input { .. } => matches!(kind, HumanInput { .. } | Delegation { .. }),
        Reference::List { .. } => matches!(kind, ForEach { .. } | Parallel(_) | Loop(_)),
        _ => false,
    }
}
