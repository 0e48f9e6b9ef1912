//! Lays files over one another, so that a later one overrides an earlier one key by key.

use config::{ConfigError, Map, Source, ValueKind};

use super::document::{Content, Node};

/// One file as the `config` crate sees it. That crate keeps no positions, so it is handed the shape of the tree with
/// a number for each node. It also splits top-level keys at dots, so everything sits under one key.
#[derive(Clone, Debug)]
struct Layer(config::Value);

const ROOT: &str = "root";
/// Holds a table's own number. The keys of its children start with a dot.
const ITSELF: &str = "itself";

impl Source for Layer {
    fn clone_into_box(&self) -> Box<dyn Source + Send + Sync> {
        Box::new(self.clone())
    }

    fn collect(&self) -> Result<Map<String, config::Value>, ConfigError> {
        Ok(Map::from_iter([(ROOT.into(), self.0.clone())]))
    }
}

pub fn overlay(roots: &[Node]) -> Result<Node, ConfigError> {
    let mut nodes = Vec::new();
    let layers = roots.iter().map(|root| Layer(number(root, &mut nodes)));
    let merged = layers.fold(config::Config::builder(), |builder, layer| builder.add_source(layer)).build()?;
    restore(merged.cache.into_table()?.swap_remove(ROOT).unwrap_or_default(), &nodes)
}

fn number<'a>(node: &'a Node, nodes: &mut Vec<&'a Node>) -> config::Value {
    let own = config::Value::from(nodes.len() as u64);
    nodes.push(node);
    let Content::Table(children) = &node.content else { return own };
    let children = children.iter().map(|child| (format!(".{}", child.name), number(child, nodes)));
    children.chain([(ITSELF.into(), own)]).collect::<Map<_, _>>().into()
}

fn restore(value: config::Value, nodes: &[&Node]) -> Result<Node, ConfigError> {
    let ValueKind::Table(mut table) = value.kind else { return Ok(nodes[value.into_uint()? as usize].clone()) };
    let own = nodes[table.shift_remove(ITSELF).unwrap_or_default().into_uint()? as usize];
    let children = table.into_values().map(|child| restore(child, nodes)).collect::<Result<_, _>>()?;
    Ok(Node { name: own.name.clone(), key: own.key, place: own.place, content: Content::Table(children) })
}
