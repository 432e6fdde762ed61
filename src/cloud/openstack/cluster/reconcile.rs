//! Reconcile: look at everything, claim what is missing, and then make it.

use futures::{future::join_all, join};
use serde_json::Value;
use trowel_kubermatic::{Family, Networking, annotation::SKIP_ROUTER};

use super::{
    CLOUD, Context, OpenStack, Part,
    named::Named,
    network::{self, Config},
    router::{self, Interface},
    security_group,
};
use crate::{
    kubermatic::{Input, blame},
    openstack::{
        client::{Network, Object, Router, Subnet},
        look_around,
    },
    pass::{Step, all},
};

/// What is there. `None` is to be made.
struct Survey {
    pool: Network,
    network: Option<Network>,
    subnets: Vec<(Family, Plot)>,
    lacks_group: bool,
    /// The outer `None`: routing is left to the user.
    router: Option<Option<Router>>,
}

enum Plot {
    Found(Subnet),
    /// With the fields to make it from.
    Missing(Value),
}

pub async fn reconcile(cloud: &OpenStack, input: Input<'_>) -> Step<()> {
    let (networking, config) = (input.networking(CLOUD)?, input.pass.check(Config::read(&input).map_err(blame))?);
    let cx = &input.pass.check(Context::open(cloud, input).await)?;
    let converged = Box::pin(converge(cx, &networking, &config)).await;
    Box::pin(look_around(&cx.session, input.pass)).await;
    converged
}

async fn converge(cx: &Context<'_>, networking: &Networking, config: &Config) -> Step<()> {
    let input = cx.input;
    input.migration(1, security_group::allow_icmp(cx)).await?;
    input.migration(2, async { Ok(()) }).await?;
    let Survey { pool, network, subnets, lacks_group, router } = Box::pin(claim(cx, networking, config)).await?;
    input.write_ahead()?;

    let subnets = async {
        let network = &network::ensure(cx, network).await?;
        let ensure = async |(family, plot)| {
            let subnet = match plot {
                Plot::Found(found) => input.pass.keep(&Named::of(cx, &found), found, cx.owns(Part::Subnet(family))),
                Plot::Missing(fields) => network::create_subnet(cx, family, network, fields).await?,
            };
            input.ledger.write(network::subnet_field(family), subnet.id());
            Ok((family, subnet))
        };
        join_all(subnets.into_iter().map(ensure)).await.into_iter().collect::<Step<Vec<_>>>()
    };
    let router = async {
        let Some(found) = router else { return Ok(None) };
        router::ensure(cx, found, &pool).await.inspect(|it| input.ledger.write(router::FIELD, it.id())).map(Some)
    };
    let routing = async {
        let (subnets, router) = join!(subnets, router);
        let (subnets, Some(router)) = (subnets?, &router?) else { return Ok(()) };
        let attach = async |subnet| {
            let interface = Interface { cx, router, subnet };
            input.pass.ensure(&interface, &interface).await.map(drop)
        };
        all(subnets.iter().filter(|(family, _)| cx.owns(Part::Interface(*family))).map(|(_, it)| attach(it)).collect())
            .await
    };
    let (routing, group) = join!(routing, security_group::ensure(cx, networking, lacks_group));
    routing.and(group)
}

/// Claims what bears the cluster's mark.
pub(super) async fn adopt(cx: &Context<'_>) -> Step<()> {
    let subnet = async |family| {
        let part = Part::Subnet(family);
        if !cx.owns(part) && network::named_subnet(cx, family).has_been_made().await? {
            cx.claim(part);
        }
        Ok(())
    };
    let network = network::named(cx);
    let (network, subnets, group, router) = join!(
        network.has_been_made(),
        all(Family::BOTH.map(subnet).into()),
        security_group::adopt(cx),
        router::adopt(cx)
    );
    if network? {
        cx.claim(Part::Network);
    }
    subnets.and(group).and(router)
}

/// If one thing is wrong, nothing that is missing is claimed.
async fn claim(cx: &Context<'_>, networking: &Networking, config: &Config) -> Step<Survey> {
    let (pool, adopted) = join!(network::read_pools(cx, config), adopt(cx));
    let (pool, ()) = (pool?, adopted?);
    let (network, lacks_group) = (network::find(cx).await?, security_group::is_missing(cx).await?);
    let mut subnets = Vec::new();
    for &family in &networking.families {
        subnets.push(match network::find_subnet(cx, family, network.as_ref()).await? {
            Some(found) => (family, Plot::Found(found)),
            None => (family, Plot::Missing(network::subnet_fields(cx, config, family).await?)),
        });
    }

    let lacking = [(Part::Network, network.is_none()), (Part::SecurityGroup, lacks_group)];
    let mut claims: Vec<_> = lacking.into_iter().filter(|(_, is_lacking)| *is_lacking).map(|(part, _)| part).collect();
    claims.extend(subnets.iter().filter(|(_, plot)| plot.found().is_none()).map(|(family, _)| Part::Subnet(*family)));
    let mut router = None;
    if !cx.input.cluster.annotation(SKIP_ROUTER).eq_ignore_ascii_case("true") {
        let found = router::find(cx, &Vec::from_iter(subnets.iter().filter_map(|(_, plot)| plot.found()))).await?;
        claims.extend(found.as_ref().is_none_or(|(_, joins)| *joins).then_some(Part::Router));
        router = Some(found.map(|(router, _)| router));
        for (family, plot) in &subnets {
            let is_attached = match plot.found() {
                Some(subnet) => cx.about::<Subnet, _>(subnet.name(), router::interface(cx, subnet).await)?.is_some(),
                None => false,
            };
            claims.extend((!is_attached).then_some(Part::Interface(*family)));
        }
    }

    claims.into_iter().for_each(|part| cx.claim(part));
    for field in ["network", "securityGroups"] {
        cx.input.ledger.write(field, &cx.input.name_in(field));
    }
    // A deletion must know the router even if no pass gets any further.
    router.iter().flatten().for_each(|router| cx.input.ledger.write(router::FIELD, router.id()));
    Ok(Survey { pool, network, subnets, lacks_group, router })
}

impl Plot {
    fn found(&self) -> Option<&Subnet> {
        if let Self::Found(subnet) = self { Some(subnet) } else { None }
    }
}
