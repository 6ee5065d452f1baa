//! Points, boxes and curves. The y axis points down.

use std::fmt;
use std::ops::{Add, Mul, Sub};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Point {
    pub(super) x: f64,
    pub(super) y: f64,
}

pub(super) const fn point(x: f64, y: f64) -> Point {
    Point { x, y }
}

impl Point {
    /// The unit vector that is `angle` clockwise from the x axis.
    pub(super) fn at_angle(angle: f64) -> Self {
        point(angle.cos(), angle.sin())
    }

    pub(super) fn dot(self, other: Self) -> f64 {
        self.x * other.x + self.y * other.y
    }

    pub(super) fn length(self) -> f64 {
        self.dot(self).sqrt()
    }

    /// The zero vector gets some direction too.
    pub(super) fn unit(self) -> Self {
        let length = self.length();
        if length > 0.0 { self * (1.0 / length) } else { point(1.0, 0.0) }
    }

    /// A quarter turn to the left.
    pub(super) fn left(self) -> Self {
        point(self.y, -self.x)
    }

    pub(super) fn towards(self, other: Self, share: f64) -> Self {
        self + (other - self) * share
    }

    pub(super) fn nearest_on(self, a: Self, b: Self) -> Self {
        let share = (self - a).dot(b - a) / (b - a).dot(b - a).max(f64::MIN_POSITIVE);
        a.towards(b, share.clamp(0.0, 1.0))
    }
}

impl Add for Point {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        point(self.x + other.x, self.y + other.y)
    }
}

impl Sub for Point {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        point(self.x - other.x, self.y - other.y)
    }
}

impl Mul<f64> for Point {
    type Output = Self;
    fn mul(self, factor: f64) -> Self {
        point(self.x * factor, self.y * factor)
    }
}

impl fmt::Display for Point {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:.1},{:.1}", self.x, self.y)
    }
}

/// The top left corner and the size of the smallest box around the points.
pub(super) fn bounds(points: impl IntoIterator<Item = Point>) -> (Point, Point) {
    let corners = points.into_iter().map(|p| (p, p)).reduce(|(low, high), (p, _)| {
        (point(low.x.min(p.x), low.y.min(p.y)), point(high.x.max(p.x), high.y.max(p.y)))
    });
    let (low, high) = corners.unwrap_or_default();
    (low, high - low)
}

/// Two or more points, so close where it bends that it looks smooth.
pub(super) struct Curve(pub(super) Vec<Point>);

impl Curve {
    /// An arc whose middle is `bend` to the left of the straight line.
    pub(super) fn arc(a: Point, b: Point, bend: f64) -> Self {
        if bend == 0.0 {
            return Self(vec![a, b]);
        }
        let control = a.towards(b, 0.5) + (b - a).unit().left() * (2.0 * bend);
        Self(parabola(a, control, b).collect())
    }

    /// Swings out to the left, runs beside the straight line at `offset`, and swings back.
    pub(super) fn bypass(a: Point, b: Point, offset: f64) -> Self {
        let ahead = (b - a).unit() * offset;
        let (out, back) = (a + ahead.left(), b + ahead.left());
        let leave = parabola(a, out + ahead * 0.7, out + ahead * 2.4);
        Self(leave.chain(parabola(back - ahead * 2.4, back - ahead * 0.7, b)).collect())
    }

    /// A circle that starts and ends at `a`, above it.
    pub(super) fn loop_at(a: Point, radius: f64) -> Self {
        let angles = (0..=32).map(|step| f64::from(step + 8) * std::f64::consts::TAU / 32.0);
        Self(angles.map(|angle| a + (Point::at_angle(angle) - point(0.0, 1.0)) * radius).collect())
    }

    pub(super) fn segments(&self) -> impl Iterator<Item = (Point, Point)> {
        self.0.windows(2).map(|pair| (pair[0], pair[1]))
    }

    pub(super) fn length(&self) -> f64 {
        self.segments().map(|(a, b)| (b - a).length()).sum()
    }

    /// The point after this share of its length.
    pub(super) fn at(&self, share: f64) -> Point {
        let mut left = self.length() * share;
        for (a, b) in self.segments() {
            let length = (b - a).length();
            if left < length {
                return a.towards(b, left / length);
            }
            left -= length;
        }
        self.end()
    }

    pub(super) fn end(&self) -> Point {
        self.0[self.0.len() - 1]
    }

    /// Cuts off the end that is `inside` some shape, unless all of it is.
    pub(super) fn stop_at(&mut self, inside: impl Fn(Point) -> bool) {
        let Some(last) = self.0.iter().rposition(|&p| !inside(p)) else { return };
        let Some(&(mut within)) = self.0.get(last + 1) else { return };
        let mut without = self.0[last];
        for _ in 0..16 {
            let middle = without.towards(within, 0.5);
            *(if inside(middle) { &mut within } else { &mut without }) = middle;
        }
        self.0.truncate(last + 1);
        self.0.push(without);
    }
}

fn parabola(a: Point, control: Point, b: Point) -> impl Iterator<Item = Point> {
    let shares = (0..=20).map(|step| f64::from(step) / 20.0);
    shares.map(move |t| a.towards(control, t).towards(control.towards(b, t), t))
}
