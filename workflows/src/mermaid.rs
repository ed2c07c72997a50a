//! A workflow as a Mermaid flowchart.

use std::fmt::Write;

use crate::{NodeKind, NodeStatus, Run, Workflow};

const STYLES: &[(&str, &str)] = &[
    ("done", "fill:#d3f9d8,stroke:#2b8a3e,color:#000"),
    ("waiting", "fill:#fff3bf,stroke:#e67700,color:#000"),
    ("trouble", "fill:#ffe3e3,stroke:#c92a2a,color:#000"),
];

impl Workflow {
    /// With a run, each node also shows its status. A label holds only an id, whose characters need no escape.
    pub fn mermaid(&self, run: Option<&Run>) -> String {
        let mut chart = String::from("flowchart TD");
        let mut line = |text: std::fmt::Arguments<'_>| _ = write!(chart, "\n    {text}");
        for (at, node) in self.nodes.iter().enumerate() {
            let (open, close) = match node.kind {
                NodeKind::Condition { .. } => ("{", "}"),
                NodeKind::Approval { .. } | NodeKind::HumanInput { .. } | NodeKind::Delegation { .. } => ("([", "])"),
                NodeKind::Parallel(_) | NodeKind::ForEach { .. } | NodeKind::Loop(_) => ("[[", "]]"),
                _ => ("[", "]"),
            };
            let status = run.and_then(|run| run.nodes.get(&node.id)).map(|state| state.status);
            let class = match status {
                Some(NodeStatus::VerifiedComplete | NodeStatus::Compensated) => ":::done",
                Some(status) if status.is_waiting() => ":::waiting",
                Some(status) if status.is_trouble() => ":::trouble",
                _ => "",
            };
            let status = status.map(|status| format!("<br/>{status}")).unwrap_or_default();
            line(format_args!("n{at}{open}\"{}<br/>{}{status}\"{close}{class}", node.id, node.kind.name()));
        }
        for (at, node) in self.nodes.iter().enumerate() {
            if let NodeKind::Compensation { target, .. } = &node.kind {
                self.position(target).inspect(|target| line(format_args!("n{target} -. rollback .-> n{at}")));
                continue;
            }
            node.depends_on
                .iter()
                .filter_map(|id| self.position(id))
                .for_each(|need| line(format_args!("n{need} --> n{at}")));
        }
        if run.is_some() {
            STYLES.iter().for_each(|(class, style)| line(format_args!("classDef {class} {style}")));
        }
        chart
    }
}
