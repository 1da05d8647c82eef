//! Asking sentinels, or the nodes of a cluster, which master serves which slots.

use std::collections::VecDeque;
use std::ops::RangeInclusive;

use redis::{RedisResult, Value};

use crate::store::error::StoreError;
use crate::store::redis::connection::{Address, RedisConnection, RedisLogin, Topology};
use crate::store::redis::context::RedisContext;
use crate::store::redis::script::LAST_SLOT;

pub(crate) type SlotOwners = Vec<(RangeInclusive<u16>, Address)>;

/// Keeps to one informant while all is well, since two may disagree for a while after a failover.
pub(crate) struct Discovery<'c> {
    context: &'c RedisContext,
    /// The current one comes first.
    informants: VecDeque<Address>,
    connection: Option<RedisConnection>,
}

impl<'c> Discovery<'c> {
    pub(crate) fn new(context: &'c RedisContext) -> Self {
        Self { context, informants: context.target.seeds.clone().into(), connection: None }
    }

    pub(super) fn change_informant(&mut self) {
        self.informants.rotate_left(1);
        self.connection = None;
    }

    /// Tries each informant at most once.
    pub(crate) async fn masters(&mut self) -> Result<SlotOwners, StoreError> {
        let mut untried = self.informants.len();
        loop {
            let informant = self.informants[0].clone();
            let found = informant.within(self.context.patience(), self.ask(&informant)).await;
            let error = match found {
                Ok(masters) if masters.is_empty() => informant.error(self.nothing_found()),
                Ok(masters) => {
                    self.learn_informants(&masters);
                    return Ok(masters);
                }
                Err(error) => error,
            };
            self.change_informant();
            untried -= 1;
            if untried == 0 {
                return Err(error);
            }
        }
    }

    fn nothing_found(&self) -> &'static str {
        match self.context.is_cluster() {
            true => "the cluster has no slots assigned",
            false => "the sentinel knows no master by the name in store.url",
        }
    }

    /// A cluster may outlive every node that the URL names.
    fn learn_informants(&mut self, masters: &SlotOwners) {
        if self.context.is_cluster() {
            self.informants.truncate(1);
            let masters = masters.iter().map(|(_, address)| address);
            for address in masters.chain(&self.context.target.seeds) {
                if !self.informants.contains(address) {
                    self.informants.push_back(address.clone());
                }
            }
            // Otherwise a change of informant would only ever reach the first two.
            fastrand::shuffle(&mut self.informants.make_contiguous()[1..]);
        }
    }

    async fn ask(&mut self, informant: &Address) -> RedisResult<SlotOwners> {
        let target = &self.context.target;
        match &target.topology {
            Topology::Single => Ok(vec![(0..=LAST_SLOT, informant.clone())]),
            Topology::Sentinel { group } => {
                let mut question = redis::cmd("SENTINEL");
                question.arg("GET-MASTER-ADDR-BY-NAME").arg(group);
                let master = match self.query(informant, &target.sentinel_login, &question).await {
                    // Sentinels often have no password where the master has, and then refuse one.
                    Err(refusal)
                        if refusal.code().is_some() && target.sentinel_login.is_given() =>
                    {
                        self.connection = None;
                        self.query(informant, &RedisLogin::default(), &question)
                            .await
                            .or(Err(refusal))
                    }
                    master => master,
                };
                let master: Option<(String, u16)> = master?;
                Ok(Vec::from_iter(
                    master.map(|(host, port)| (0..=LAST_SLOT, Address { host, port })),
                ))
            }
            Topology::Cluster => {
                let connection = self.connection(informant, &target.login).await?;
                cluster_slots(connection, informant).await.map_err(|it| target.explain_greeting(it))
            }
        }
    }

    async fn query<T: redis::FromRedisValue>(
        &mut self,
        informant: &Address,
        login: &RedisLogin,
        question: &redis::Cmd,
    ) -> RedisResult<T> {
        let answer = question.query_async(self.connection(informant, login).await?).await;
        answer.map_err(|error| self.context.target.explain_greeting(error))
    }

    async fn connection(
        &mut self,
        informant: &Address,
        login: &RedisLogin,
    ) -> RedisResult<&mut RedisConnection> {
        let connection = match self.connection.take().filter(|it| !it.is_cut()) {
            Some(connection) => connection,
            None => self.context.target.connect(informant, login).await?,
        };
        Ok(self.connection.insert(connection))
    }
}

pub(super) async fn cluster_slots(
    connection: &mut RedisConnection,
    informant: &Address,
) -> RedisResult<SlotOwners> {
    let ranges: Vec<Vec<Value>> =
        redis::cmd("CLUSTER").arg("SLOTS").query_async(connection).await?;
    Ok(ranges.iter().filter_map(|range| parse_range(range, informant)).collect())
}

/// One entry of `CLUSTER SLOTS`: the first and last slot, the master, and then its replicas.
fn parse_range(range: &[Value], informant: &Address) -> Option<(RangeInclusive<u16>, Address)> {
    let [Value::Int(first), Value::Int(last), Value::Array(master), ..] = range else {
        return None;
    };
    let [host, Value::Int(port), ..] = &master[..] else { return None };
    let host: Option<String> = redis::from_redis_value_ref(host).ok()?;
    let address = informant.neighbour(&host.unwrap_or_default(), u16::try_from(*port).ok()?);
    let slots = u16::try_from(*first).ok()?..=u16::try_from(*last).ok()?;
    (!slots.is_empty() && *slots.end() <= LAST_SLOT).then_some((slots, address))
}
