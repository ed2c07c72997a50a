//! Draws a workflow as a Mermaid flowchart.

use std::fmt::{self, Write};

use crate::{NodeKind, NodeStatus, Run, Workflow};

/// The name and the style of each class that [`class_suffix`] uses.
const CLASS_STYLES: &[(&str, &str)] = &[
    ("done", "fill:#d3f9d8,stroke:#2b8a3e,color:#000"),
    ("waiting", "fill:#fff3bf,stroke:#e67700,color:#000"),
    ("trouble", "fill:#ffe3e3,stroke:#c92a2a,color:#000"),
];

/// Each statement of the chart starts on a new, indented line.
const NEW_LINE: &str = "\n    ";

impl Workflow {
    /// Returns the source of the flowchart. With a run, each node also shows its status.
    pub fn mermaid(&self, run: Option<&Run>) -> String {
        let mut chart = String::from("flowchart TD");
        // Writing to a string cannot fail.
        let _ = self.write_chart(&mut chart, run);
        chart
    }

    fn write_chart(&self, chart: &mut String, run: Option<&Run>) -> fmt::Result {
        self.write_nodes(chart, run)?;
        self.write_edges(chart)?;
        if run.is_some() {
            for (class, style) in CLASS_STYLES {
                write!(chart, "{NEW_LINE}classDef {class} {style}")?;
            }
        }
        Ok(())
    }

    /// Writes a box for each node. The id is the only part of a label that the author wrote, and a valid id needs no
    /// escaping.
    fn write_nodes(&self, chart: &mut String, run: Option<&Run>) -> fmt::Result {
        for (position, node) in self.nodes.iter().enumerate() {
            let (open, close) = shape_brackets(&node.kind);
            write!(chart, "{NEW_LINE}n{position}{open}\"{}<br/>{}", node.id, node.kind.name())?;
            match run.and_then(|run| run.nodes.get(&node.id)) {
                Some(state) => write!(chart, "<br/>{}\"{close}{}", state.status, class_suffix(state.status))?,
                None => write!(chart, "\"{close}")?,
            }
        }
        Ok(())
    }

    /// Writes an arrow for each dependency. A compensation gets only a dotted arrow from its target.
    fn write_edges(&self, chart: &mut String) -> fmt::Result {
        for (position, node) in self.nodes.iter().enumerate() {
            if let Some(target) = self.compensation_target(position) {
                write!(chart, "{NEW_LINE}n{target} -. rollback .-> n{position}")?;
                continue;
            }
            for dependency in node.depends_on.iter().filter_map(|id| self.position(id)) {
                write!(chart, "{NEW_LINE}n{dependency} --> n{position}")?;
            }
        }
        Ok(())
    }
}

/// Returns the opening and closing brackets that give a node its shape.
fn shape_brackets(kind: &NodeKind) -> (&'static str, &'static str) {
    match kind {
        NodeKind::Condition { .. } => ("{", "}"),
        NodeKind::Approval { .. } | NodeKind::HumanInput { .. } | NodeKind::Delegation { .. } => ("([", "])"),
        NodeKind::Parallel(_) | NodeKind::ForEach { .. } | NodeKind::Loop(_) => ("[[", "]]"),
        _ => ("[", "]"),
    }
}

/// Returns the text that colours a node by its status.
fn class_suffix(status: NodeStatus) -> &'static str {
    match status {
        NodeStatus::VerifiedComplete | NodeStatus::Compensated => ":::done",
        _ if status.is_waiting() => ":::waiting",
        _ if status.blocks_run() => ":::trouble",
        _ => "",
    }
}
