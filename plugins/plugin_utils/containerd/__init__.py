"""containerd's config on the controller: what is in effect, what to change, and what blocks an upgrade."""

from .review import ConfigPlan, ConfigReview, plan_config, review_config
from .summary import complete_facts

__all__ = ["ConfigPlan", "ConfigReview", "complete_facts", "plan_config", "review_config"]
