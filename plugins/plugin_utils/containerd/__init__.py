"""containerd's config on the controller: what is in effect, what we would change, and what stands in the way."""

from .review import ConfigPlan, ConfigReview, plan_config, review_config
from .summary import complete_facts

__all__ = ["ConfigPlan", "ConfigReview", "complete_facts", "plan_config", "review_config"]
