crate::names::named!(Status { Planned = "planned" });
