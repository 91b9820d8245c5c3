"""Double-word arithmetic: a number as the sum of two floats, which has twice the digits."""

from __future__ import annotations

from dataclasses import dataclass
from fractions import Fraction

from parallgo.frontend.elementary.floats import fast_two_sum, two_sum
from parallgo.ir.graph import Node, fma, select


@dataclass(frozen=True)
class DoubleWord:
    """Infinities turn into NaN. A product or a quotient needs `normalised` operands."""

    head: Node
    tail: Node

    @staticmethod
    def of(x: Node) -> DoubleWord:
        return DoubleWord(x, x.like(0))

    @staticmethod
    def constant(number: Fraction, like: Node) -> DoubleWord:
        head = like.like(float(number))
        return DoubleWord(head, like.like(float(number - Fraction(float(head.literal)))))

    @staticmethod
    def product(a: Node, b: Node) -> DoubleWord:
        head = a * b
        return DoubleWord(head, fma(a, b, -head))

    def rounded(self) -> Node:
        return self.head + self.tail

    def normalised(self) -> DoubleWord:
        return DoubleWord(*fast_two_sum(self.head, self.tail))

    def where(self, condition: Node, other: DoubleWord) -> DoubleWord:
        """`self if condition else other`"""
        head = select(condition, self.head, other.head)
        return DoubleWord(head, select(condition, self.tail, other.tail))

    def __neg__(self) -> DoubleWord:
        return DoubleWord(-self.head, -self.tail)

    def __add__(self, other: DoubleWord | Node) -> DoubleWord:
        if isinstance(other, Node):
            head, lost = two_sum(self.head, other)
            return DoubleWord(head, lost + self.tail)
        total = self + other.head
        return DoubleWord(total.head, total.tail + other.tail)

    def __mul__(self, other: DoubleWord | Node) -> DoubleWord:
        if isinstance(other, Node):
            heads = DoubleWord.product(self.head, other)
            return DoubleWord(heads.head, fma(self.tail, other, heads.tail))
        product = self * other.head
        return DoubleWord(product.head, fma(self.head, other.tail, product.tail))

    def __truediv__(self, other: DoubleWord) -> DoubleWord:
        head = self.head / other.head
        remainder = fma(-head, other.tail, fma(-head, other.head, self.head) + self.tail)
        return DoubleWord(head, remainder / other.head)
