# For docker-compose.yml. No manifest says where AWS and Azure are, so these lead to the simulated ones.
aws:
  ec2: http://sandbox:5080/aws
  iam: http://sandbox:5080/aws
  sts: http://sandbox:5080/aws
  elb: http://sandbox:5080/aws
  elbv2: http://sandbox:5080/aws
  efs: http://sandbox:5080/aws
azure:
  resourceManager: http://sandbox:5080/azure
  login: http://sandbox:5080/azure
