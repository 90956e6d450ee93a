//! Tells a symbol's real prices from stubs, placeholders and slips, by the prices that came before them.
//!
//! A price is believed if it is near the symbol's last bid or ask. Others are far off, until enough of them in a row
//! agree: then the price has really moved, or the earlier one was the bad one. NaN stands for no price.

use serde::{Deserialize, Serialize};
use std::ops::RangeInclusive;

/// No instrument trades outside this, on either side of zero.
const POSSIBLE: RangeInclusive<f64> = 1e-12..=1e12;
/// Two prices are near if neither is more than this many times the other.
const JUMP: f64 = 3.0;
/// Around zero, they are also near within this many of the symbol's narrowest spreads.
const SPREADS: f32 = 10.0;
/// Nobody means to trade on a quote whose ask is this many times its bid, such as 0.01 and 199,999.99.
const STUB: f64 = 100.0;
/// An auction's bid is above its ask by more than this many of the symbol's usual spreads.
const AUCTION_SPREADS: f64 = 5.0;
/// The same as a share of the price, for a symbol that has shown no spread yet.
const AUCTION_SHARE: f64 = 0.005;
/// Far-off prices must outnumber the believed ones, which count up to this.
const MOST_VOTES: u8 = 4;

pub fn is_possible(price: f64) -> bool {
    POSSIBLE.contains(&price.abs())
}

#[inline(always)]
pub fn is_near(price: f64, other: f64) -> bool {
    let (price, other) = if other < 0.0 { (-price, -other) } else { (price, other) };
    price <= other * JUMP && other <= price * JUMP
}

/// Feeds write −1, −99, −999 and so on for no price.
fn is_placeholder(price: f64) -> bool {
    price == -1.0 || (2..12).any(|digits| (price + 10f64.powi(digits) - 0.5).abs() <= 0.5)
}

/// What is believed of a symbol's bids, asks or trades.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Level {
    price: f64,
    /// The latest far-off price, and how many in a row have agreed with it.
    rival: f32,
    rival_votes: u8,
    votes: u8,
}

impl Default for Level {
    fn default() -> Self {
        Self { price: f64::NAN, rival: f32::NAN, rival_votes: 0, votes: 0 }
    }
}

impl Level {
    #[inline(always)]
    fn accept(&mut self, price: f64) {
        (self.price, self.rival_votes, self.votes) = (price, 0, (self.votes + 1).min(MOST_VOTES));
    }

    /// Counts a far-off price, and says whether such prices now have more than `votes`.
    fn is_outvoted_by(&mut self, price: f64, votes: u8) -> bool {
        self.rival_votes = if is_near(price, self.rival.into()) { self.rival_votes.saturating_add(1) } else { 1 };
        self.rival = price as f32;
        self.rival_votes > votes
    }

    fn move_to(&mut self, price: f64) {
        self.votes = self.rival_votes.min(MOST_VOTES).saturating_sub(1);
        self.accept(price);
    }
}

/// What is believed of a symbol's quotes.
#[derive(Serialize, Deserialize)]
pub struct Market {
    sides: [Level; 2],
    /// The narrowest spread so far, or infinity.
    spread: f32,
    /// It follows the recent spreads, and is infinite until there is one.
    usual_spread: f32,
    /// How far both sides moved together with the last quote. Below zero if they moved apart.
    step: f32,
    /// A price below zero has been believed.
    is_signed: bool,
}

impl Default for Market {
    fn default() -> Self {
        Self {
            sides: Default::default(),
            spread: f32::INFINITY,
            usual_spread: f32::INFINITY,
            step: 0.0,
            is_signed: false,
        }
    }
}

impl Market {
    /// The bid and the ask, with NaN for one that isn't believed.
    #[inline(always)]
    pub fn judge_quote(&mut self, quote @ [bid, ask]: [f64; 2]) -> [f64; 2] {
        let is_usual = |price, side: &Level| POSSIBLE.contains(&price) & is_near(price, side.price);
        if is_usual(bid, &self.sides[0]) & is_usual(ask, &self.sides[1]) {
            self.measure(quote);
            self.sides[0].accept(bid);
            self.sides[1].accept(ask);
            return [bid, ask];
        }
        // An array would pass through memory on both paths, and reading it back would wait for the last store to a window.
        self.judge_unusual_quote(bid, ask).into()
    }

    #[inline(always)]
    fn measure(&mut self, [bid, ask]: [f64; 2]) {
        let [bid_step, ask_step] = [bid - self.sides[0].price, ask - self.sides[1].price];
        self.step = (((bid_step + ask_step).abs() - (bid_step - ask_step).abs()) / 2.0) as f32;
        let spread = (ask - bid) as f32;
        if spread > 0.0 {
            let least = |one: f32, other: f32| if one < other { one } else { other };
            // It falls by up to half at a time, and rises slowly, so wide quotes before the open don't hide an auction.
            let fallen = if self.usual_spread.is_finite() { self.usual_spread / 2.0 } else { 0.0 };
            self.usual_spread = least(-least(-spread, -fallen), self.usual_spread * 1.25);
            self.spread = least(spread, self.spread);
        }
    }

    /// In an auction, orders pile up on both sides of the price. Of such a quote, only a side that has stayed where it was is
    /// believed. `None` if it is only a little crossed, or if a side is no price at all.
    #[cold]
    pub fn rest_of_an_auction(&self, bid: f64, ask: f64) -> Option<[f64; 2]> {
        let usual = Some(f64::from(self.usual_spread)).filter(|spread| spread.is_finite());
        let reach = usual.map_or(AUCTION_SHARE * bid.abs(), |usual| AUCTION_SPREADS * usual);
        let stayed = |price: f64, side: &Level| if (price - side.price).abs() <= reach { price } else { f64::NAN };
        let is_auction = bid - ask > reach && (1.0 / STUB..STUB).contains(&(bid / ask));
        let rest = [stayed(bid, &self.sides[0]), stayed(ask, &self.sides[1])];
        is_auction.then_some(if rest[0] > rest[1] { [f64::NAN; 2] } else { rest })
    }

    #[inline(never)]
    fn judge_unusual_quote(&mut self, bid: f64, ask: f64) -> (f64, f64) {
        let quote @ [bid, ask] = [self.candidate(bid, ask), self.candidate(ask, bid)];
        let is_stub = bid < ask && bid != 0.0 && ask != 0.0 && (ask / bid).abs().max((bid / ask).abs()) >= STUB;
        let is_sound = bid < ask && (bid <= 0.0 || is_near(bid, ask));
        let votes = self.votes();
        let is_first = self.sides.iter().all(|side| side.price.is_nan());
        let is_near_last = quote.map(|price| self.is_near_last(price));

        let mut has_moved = [false; 2];
        for side in [0, 1].into_iter().filter(|&side| !quote[side].is_nan() && !is_near_last[side] && !is_stub) {
            // Stubs only ever widen a quote, so however many there are, the other side must move with them.
            let is_wider = [bid < self.sides[0].price, ask > self.sides[1].price][side];
            let other = &self.sides[1 - side];
            let is_seconded = is_sound
                || is_near(bid, ask)
                || other.price.is_nan()
                || other.rival_votes > 0 && is_near(quote[side], other.rival.into());
            // A quote that is one-sided, locked or very wide has no vote against a sound one, while it stands alone.
            let is_outvoted = self.sides[side].is_outvoted_by(quote[side], votes.max(u8::from(!is_sound)));
            has_moved[side] = is_first || is_outvoted && (is_seconded || !is_wider);
        }

        let believed = [0, 1].map(|side| if is_near_last[side] || has_moved[side] { quote[side] } else { f64::NAN });
        self.measure(believed);
        if has_moved.contains(&true) || believed.iter().any(|price| price.is_nan()) {
            self.step = 0.0;
        }
        for (side, level) in self.sides.iter_mut().enumerate() {
            if has_moved[side] {
                level.move_to(quote[side]);
                level.votes -= u8::from(is_first && !is_sound);
            } else if is_near_last[side] {
                level.accept(quote[side]);
            }
        }
        self.is_signed |= believed.iter().any(|&price| price < 0.0);
        believed.into()
    }

    /// NaN for what can't be a price of this symbol, beside the quote's `other` side.
    fn candidate(&self, price: f64, other: f64) -> f64 {
        let is_real = match price {
            0.0 => self.is_signed && other != 0.0 && other.abs() <= JUMP * f64::from(self.spread),
            ..0.0 if !self.is_signed && is_placeholder(price) => {
                other != price && other.abs() <= JUMP * -price && (other < 0.0 || self.is_near_last(price))
            }
            _ => is_possible(price),
        };
        if is_real { price + 0.0 } else { f64::NAN }
    }

    fn is_near_last(&self, price: f64) -> bool {
        let is_around_zero = (self.is_signed || price <= 0.0) && self.spread.is_finite();
        let reach = (JUMP as f32 * self.step).max(if is_around_zero { SPREADS * self.spread } else { 0.0 });
        self.sides.iter().any(|side| is_near(price, side.price) || (price - side.price).abs() <= reach.into())
    }

    /// Whether 0 is a price here, and not the lack of one.
    pub fn is_around_zero(&self) -> bool {
        let [bid, ask] = self.sides.map(|side| side.price);
        self.is_signed && bid.abs().min(ask.abs()) <= JUMP * (ask - bid).abs()
    }

    /// `None` if the price is far off. Otherwise, whether it shows that the few `trades` before it were.
    pub fn judge_trade(&self, trades: &mut Level, price: f64) -> Option<bool> {
        let is_quoted = self.is_near_last(price);
        if is_near(price, trades.price) && (is_quoted || trades.votes == MOST_VOTES || self.votes() <= trades.votes) {
            trades.accept(price);
            return Some(false);
        }
        let is_outvoted = trades.is_outvoted_by(price, trades.votes.max(self.votes()));
        if !is_quoted && (!is_outvoted || is_placeholder(price) && !self.is_signed) {
            return None;
        }
        let were_far_off = trades.votes < MOST_VOTES && !self.is_signed && !self.is_near_last(trades.price);
        trades.move_to(price);
        Some(were_far_off)
    }

    fn votes(&self) -> u8 {
        self.sides[0].votes.max(self.sides[1].votes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Quotes are written `bid/ask`, or as one price for both. Gives `+` for each that is kept whole, `b` or `a` if only
    /// its bid or ask is, and `-` if neither.
    fn verdicts(quotes: &str) -> String {
        let mut market = Market::default();
        let verdict = |quote: &str| {
            let (bid, ask) = quote.split_once('/').unwrap_or((quote, quote));
            match market.judge_quote([bid, ask].map(|price| price.parse().unwrap_or(f64::NAN))).map(f64::is_nan) {
                [false, false] => '+',
                [false, true] => 'b',
                [true, false] => 'a',
                [true, true] => '-',
            }
        };
        quotes.split(' ').map(verdict).collect()
    }

    #[test]
    fn spikes_are_dropped_however_many_there_are() {
        assert_eq!(verdicts("10 999 10 10 10 10 999 999 10 999 999 999 999 20"), "+-++++--+----+");
    }

    #[test]
    fn a_real_jump_costs_four_quotes() {
        assert_eq!(verdicts("10 10 10 10 10 100 101 99 100 100 100 10"), "+++++----++-");
        assert_eq!(verdicts("5/6 5/6 5/6 5/6 /.1 /.1 /.1 /.1 /.1 /.1"), "++++----aa");
        assert_eq!(verdicts("5/ /6 5/ /6 50/ /60 50/ /60 50/ /60 50/ /60"), "baba----baba");
    }

    #[test]
    fn a_bad_first_quote_does_not_outvote_good_ones() {
        assert_eq!(verdicts("0.01/199999.99 0.01/38.1 38/38.1 38/38.1"), "--++");
        assert_eq!(verdicts("1/0 38/38.1 38/38.1 1/0"), "b++-");
        assert_eq!(verdicts("9999 38/38.1 38/38.1 9999"), "+++-");
        assert_eq!(verdicts("3800/3810 38/38.1 38/38.1 38/38.1 3800/3810"), "+-++-");
        assert_eq!(verdicts("0.01/0.05 0.01/0.05 0.04/0.05"), "+++");
    }

    #[test]
    fn stubs_and_placeholders_never_win() {
        for (stub, verdict) in [
            ("0.01/199999.99", "-"),
            ("0.01/38.1", "a"),
            ("0/9999", "-"),
            ("38/999", "b"),
            ("-1", "-"),
            ("-1/38.1", "a"),
        ] {
            let quotes = format!("38/38.1 38/38.1{} 38/38.1", format!(" {stub}").repeat(300));
            assert_eq!(verdicts(&quotes), format!("++{}+", verdict.repeat(300)), "{stub}");
        }
        assert_eq!(verdicts("-1 -999 -9999.99 -1/5 5/5.1"), "---a+");
    }

    #[test]
    fn prices_go_below_zero_and_through_it() {
        assert_eq!(verdicts("-17/-16 -18/-17 0/-17 0 -1700/-1600 -16/-15"), "++a--+");
        assert_eq!(verdicts("-1.25/-1 -1/-.75 -.25/0 0/.25 .25/.5 2/2.25 -.5/-.25"), "+++++++");
        assert_eq!(verdicts("10/10.1 5/5.1 1/1.1 -5/-4.9 -20/-19.9 -37/-36.9"), "++++++");
        assert_eq!(verdicts("38/38.1 38/38.1 -38.1/-38 38/38.1"), "++-+");
    }
}
