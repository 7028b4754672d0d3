"""From a graph to a recipe. It needs facts about a device, but no device."""

from acl.compiler._grouping import Grouping, group, in_place_inputs, middle_of
