"""The resources of a template that a deploy must not replace."""

# Under a new logical id, or with a new value for one of these properties, CloudFormation makes
# a new, empty resource.
REPLACED_BY = {
    "AWS::DynamoDB::Table": ("TableName", "KeySchema", "LocalSecondaryIndexes"),
    "AWS::SQS::Queue": ("QueueName", "FifoQueue"),
    "AWS::SecretsManager::Secret": ("Name",),
    "AWS::ApiGatewayV2::Api": ("ProtocolType",),
    "AWS::ApiGatewayV2::Stage": ("ApiId", "StageName"),
    "AWS::ApiGatewayV2::Route": ("ApiId", "RouteKey"),
    "AWS::Events::EventBus": ("Name",),
    "AWS::SNS::Topic": ("TopicName",),
}


def identities(template):
    return {
        id: {"Type": resource["Type"]}
        | {name: resource.get("Properties", {}).get(name) for name in REPLACED_BY[resource["Type"]]}
        for id, resource in template.resources.items()
        if resource["Type"] in REPLACED_BY
    }


def replaced(released, template):
    """The ids of the released resources that deploying `template` would delete or replace."""
    now = identities(template)
    kept = {id: each for id, each in released.items() if each["Type"] in REPLACED_BY}
    return [id for id, identity in kept.items() if now.get(id) != identity]
