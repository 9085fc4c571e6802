//! Loading a bundle's images into a host's containerd.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::json;

use super::{cargo, record};
use crate::model::Image;
use crate::report::{Result, names};
use crate::sources::Packed;
use crate::sources::bundle::Bundle;
use crate::ssh::{Connection, Script, template};

/// Each under the name that the host is to know it by.
pub type Wanted<'b> = BTreeMap<Image, &'b Packed>;

/// Sends those that the host lacks, and says whether there were any.
pub async fn load(host: &Connection, bundle: &Bundle, wanted: &Wanted<'_>) -> Result<bool> {
    let reply = host.ask(&script().code("list_images")).await?.ok()?;
    let present = reply.stdout();
    // A later bundle may have something else under the same tag.
    let is_present = |name: &Image, image: &Packed| {
        present.lines().any(|line| line == name.as_str() || line == format!("{name} sha256:{}", image.manifest))
    };
    let missing: Vec<_> = wanted.iter().filter(|(name, image)| !is_present(name, image)).collect();
    let mut script = script();
    if !missing.is_empty() {
        let blobs = missing.iter().flat_map(|(_, image)| image.parts.iter().chain([&image.manifest]));
        let stocks: BTreeMap<_, _> = blobs.map(|blob| (blob, bundle.blob(blob))).collect();
        let listed = names(missing.iter().map(|(name, _)| name.short()));
        cargo::deliver(host, &stocks.values().collect::<Vec<_>>(), &format!("the images {listed}")).await?;
        let entry = |(name, image): &(&Image, &&Packed)| {
            json!({
                "mediaType": image.media_type,
                "digest": format!("sha256:{}", image.manifest),
                "size": stocks[&image.manifest].size,
                "annotations": {"io.containerd.image.name": name},
            })
        };
        let index = json!({"schemaVersion": 2, "manifests": missing.iter().map(entry).collect::<Vec<_>>()});
        host.reporter().changing(host.name(), "images: load them");
        script = script.call("load", [index.to_string()].into_iter().chain(stocks.values().map(cargo::path)));
    }
    host.change(&script.call("pin", wanted.keys())).await?.ok()?;
    Ok(!missing.is_empty())
}

/// Lets the kubelet collect what earlier bundles brought.
pub async fn release_others(host: &Connection, wanted: &Wanted<'_>) -> Result<()> {
    host.change(&script().call("unpin_all_but", wanted.keys())).await?.ok().map(drop)
}

fn script() -> Script {
    record::script("load the bundle's images").within(Duration::from_secs(1800)).code(template!("host/load-images.sh"))
}
